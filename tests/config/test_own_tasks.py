"""A user's task file trains as the task that it builds on would."""

import pytest

from seqdraw.cli.plan import plan
from seqdraw.config.composer import composer_for
from seqdraw.config.overrides import typed_axes
from seqdraw.paths import config_dir
from seqdraw.runs.name import settings
from seqdraw.tasks.classification import Classification
from seqdraw.tasks.retrieval import Retrieval
from tests.running import TINY, only_run, planned, train


class Own(Classification):
    pass


class OwnSearch(Retrieval):
    pass


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    copied = (config_dir() / "task" / "classification.yaml").read_text()
    copied = copied.replace("seqdraw.tasks.classification.Classification", f"{__name__}.Own")
    start = "# @package _global_\ndefaults: [{}, _self_]\ntask: {{{}}}\n".format
    files = {
        "task/same_name": start("classification", f"_target_: {__name__}.Own"),
        "task/renamed": start("same_name", "name: renamed"),
        "task/copied": copied.replace("name: classification", "name: copied"),
        "task/search": start("retrieval", f"_target_: {__name__}.OwnSearch, name: search"),
        "recipe/folder_same_name": "# @package _global_\ntrainer: {epochs: 7}\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.yaml").write_text(text)
    with composer_for(config_dir(), folder) as composer:
        yield folder, lambda command: plan(composer, typed_axes(command.split()))[0].config


def differences(first, second):
    one, other = settings(first), settings(second)
    return {key for key in {*one, *other} if one.get(key) != other.get(key)}


@pytest.mark.parametrize(
    ("task", "command"),
    [
        *((task, "dataset=imagenet") for task in ("same_name", "renamed", "copied")),
        ("renamed", "dataset=folder protocol=features"),
        ("copied", "protocol=laptop"),
        ("renamed", "dataset=imagenet recipe=finetune"),
        ("search", "dataset=cifar100 loss=triplet sampler=asr_pads protocol=features"),
    ],
)
def test_it_keeps_the_recipe_and_the_protocols(own, task, command):
    theirs, (ours,) = own[1](f"{command} task={task}"), planned(*command.split())
    assert differences(theirs, ours) - {"task.name"} == {"task._target_"}
    assert theirs.protocol == ours.protocol.replace("paper", "custom")


def test_a_recipe_that_is_named_after_it_wins(own):
    assert own[1]("dataset=folder task=same_name").trainer.epochs == 7


@pytest.mark.parametrize("mode", [[], ["-m"]])
def test_it_trains_and_replays(own, tmp_path, mode):
    assert train(tmp_path / "runs", *TINY, "loss=ce", "task=renamed", *mode, "--config-dir", own[0]) == 0
    assert train(tmp_path / "again", "--config-path", only_run(tmp_path / "runs")) == 0
    assert only_run(tmp_path / "again").name == only_run(tmp_path / "runs").name
