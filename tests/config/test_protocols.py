"""A protocol is an option of a Hydra group, with a file for each data set or task that it serves."""

import pytest
import yaml

from seqdraw.config.composer import composer_for
from seqdraw.config.grids import compose_all
from seqdraw.config.overrides import typed_axes
from seqdraw.config.schema import as_tree
from seqdraw.errors import UserError
from seqdraw.paths import config_dir

GLOBAL = "# @package _global_\n"
READER = "_target_: seqdraw.data.readers.read_demo\nnum_classes: 100\n"
OWN_FILES = {
    "dataset/plain": f"{READER}name: plain\n",
    "dataset/shades": f"{READER}name: shades\n",
    "protocol/reduced/shades": f"{GLOBAL}defaults:\n  - override /model: small_cnn\ndataset: {{image_size: 8}}\n",
    "dataset/relabelled": "defaults: [cifar100, _self_]\nname: relabelled\n",
    "dataset/listing": f"{READER}name: listing\nprotocols:\n  reduced: {{trainer.epochs: 5}}\n",
    "task/listing": f"{GLOBAL}defaults: [classification, _self_]\ntask:\n  protocols:\n    reduced: {{seed: 1}}\n",
    "protocol/tiny": f"{GLOBAL}protocol: tiny\ntrainer: {{epochs: 2}}\n",
    "protocol/nameless": f"{GLOBAL}trainer: {{epochs: 2}}\n",
    "experiment/long": f"{GLOBAL}defaults:\n  - override /model: resnet50\ntrainer: {{epochs: 500, batch_size: 7}}\n",
    "experiment/labelled": f"{GLOBAL}protocol: laptop\n",
    "experiment/grid": "grids:\n  - {protocol: laptop, trainer.epochs: 9, augment: none}\n",
    "experiment/block": "grids:\n  - {seed: 1}\nlaptop: {seed: [2, 3]}\n",
}


@pytest.fixture(scope="module")
def composed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for name, text in OWN_FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.yaml").write_text(text)
    with composer_for(config_dir(), folder) as composer:
        return lambda command: [run.config for run in compose_all(composer, typed_axes(command.split()))]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("dataset=imagenet", ("small_cnn", 32, 20, 10)),
        ("dataset=imagenet loss=triplet", ("resnet18", 112, 50, 10)),
        ("dataset=cifar100 loss=triplet", ("small_cnn", 32, None, 40)),
        ("dataset=sop", ("resnet18", 112, 500, 10)),
        ("dataset=demo", ("small_cnn", 32, None, 8)),
        ("dataset=plain", ("small_cnn", 32, None, 30)),
        ("dataset=shades", ("small_cnn", 8, None, 200)),
    ],
)
def test_a_data_sets_own_file_replaces_the_tasks(composed, command, expected):
    (run,) = composed(f"protocol=reduced {command}")
    assert (run.model["name"], run.dataset.image_size, run.dataset.max_classes, run.trainer.epochs) == expected
    assert run.protocol == "reduced"


def test_a_data_set_that_builds_on_ours_has_its_protocols(composed):
    assert composed("dataset=relabelled protocol=laptop")[0].model["head_width"] == 384


def test_one_file_is_a_protocol_for_every_data_set(composed):
    assert [(run.protocol, run.trainer.epochs) for run in composed("protocol=tiny dataset=demo,cub")] == [
        ("tiny", 2)
    ] * 2


def test_a_protocol_wins_over_an_experiments_keys_and_options(composed):
    (run,) = composed("experiment=long protocol=laptop")
    assert (run.model["name"], run.trainer.epochs, run.trainer.batch_size) == ("resnet18", 80, 7)


def test_a_grid_wins_over_its_protocol_and_a_typed_key_over_both(composed):
    (run,) = composed("experiment=grid")
    assert (run.protocol, run.dataset.fraction, run.trainer.epochs, run.augment.name) == ("laptop", 0.2, 9, "none")
    (run,) = composed("experiment=grid trainer.epochs=4 model=resnet50 optimizer.weight_decay=0.5")
    assert (run.trainer.epochs, run.model["weights"], run.optimizer["weight_decay"]) == (4, "tv_in1k", 0.5)


def test_an_experiments_block_applies_under_the_protocol_that_it_is_named_after(composed):
    assert [run.seed for run in composed("experiment=block protocol=paper,laptop")] == [1, 2, 3]


def test_a_value_goes_only_to_the_options_that_have_its_key(composed):
    with_policy, without = composed("dataset=cars protocol=reduced sampler=asr_ppo,semihard")
    assert (with_policy.sampler["interval"], without.sampler.get("interval")) == (6, None)
    with_decay, without = composed("protocol=laptop optimizer=adamw,ridge")
    assert (with_decay.optimizer["weight_decay"], without.optimizer.get("weight_decay")) == (1.5e-3, None)


@pytest.mark.parametrize(
    ("command", "fix"),
    [
        ("protocol=laptop dataset=folder", "write protocol/laptop/folder_classification.yaml"),
        (
            "protocol=laptop loss=triplet",
            "serves cifar100_classification, and not dataset=cifar100 with task=retrieval",
        ),
        ("protocol=reduced dataset=relabelled", "Use protocol=laptop"),
        ("dataset=listing", "dataset=listing has a key `protocols`. Move .* protocol/reduced/listing.yaml"),
        ("task=listing protocol=reduced", "task=listing has a key `protocols`"),
        ("experiment=labelled", "Choose a protocol on the command line or in a grid"),
        ("protocol=nameless", "set that key only in the protocol's own file"),
    ],
)
def test_a_protocol_that_would_not_apply_is_refused(composed, command, fix):
    with pytest.raises(UserError, match=fix):
        composed(command)


@pytest.mark.parametrize("label", ["laptop", "features", "one_whose_file_is_gone"])
def test_a_stored_config_keeps_its_values_whatever_its_label(composed, tmp_path, label):
    (run,) = composed("protocol=laptop trainer.epochs=3")
    run.protocol = label
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(as_tree(run)))
    with composer_for(tmp_path) as composer:
        assert composer.compose({}).config == run
