"""A run is named by everything that made it: change one thing, and it is another run."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from seqdraw.data.images import ImageData, Split
from seqdraw.errors import UserError
from seqdraw.migrate.readings import without_later_facts
from seqdraw.runs.completion import complete
from seqdraw.runs.name import identity, name_of_data, run_name
from seqdraw.runs.reading import split_data
from seqdraw.tasks.classification import Classification
from tests.running import TINY, only_run, planned, result_of, run_folders, train

SIZE = 72
LABELS = np.arange(SIZE) % 6
PIXELS = np.random.RandomState(0).randint(256, size=(SIZE, 4, 4, 3), dtype=np.uint8)
LEFT_OUT = {"train": 0}


class Doubled(Classification):
    def loss(self, batch):
        return 2 * super().loss(batch)


class Choosy(Classification):
    """Its choice comes from outside the config, as from a file."""

    def split(self, data):
        splits = super().split(data)
        fewer = {name: np.delete(np.arange(len(splits.parts[name])), row) for name, row in LEFT_OUT.items()}
        return replace(splits, **{name: splits.parts[name].take(rows) for name, rows in fewer.items()})


@cache
def config_of(command):
    return planned("dataset=folder", "model=small_cnn", *command.split())[0]


@st.composite
def data_sets(draw):
    """The same training and test images, with any of the other facts that a reader may give."""

    def perhaps(values):
        return np.array(draw(st.lists(values, min_size=SIZE, max_size=SIZE))) if draw(st.booleans()) else None

    has_validation, queries = draw(st.booleans()), perhaps(st.booleans())
    groups = perhaps(st.integers(0, 400))
    validation = Split(PIXELS[60:] ^ draw(st.integers(0, 1)), LABELS[60:]) if has_validation else None
    return ImageData(
        Split(PIXELS[:42], LABELS[:42]),
        Split(PIXELS[42:60], LABELS[42:60]),
        6,
        validation=validation,
        keeps_split=draw(st.booleans()),
        groups=groups,
        is_query=queries,
        is_gallery=None if queries is None else ~queries,
    )


COMMANDS = st.sampled_from(
    [
        f"{method} dataset.val_fraction={fraction}"
        for method in ("loss=ce loss.k=2", "loss=supcon", "loss=supcon dataset.unseen_classes=false")
        for fraction in (0, 0.3)
    ]
)


def split_or_reject(config, data):
    try:
        return split_data(config, data)
    except UserError:
        assume(False)


def roles(data, splits):
    pixels = {name: data.images(part.numbers).tobytes() for name, part in splits.parts.items()}
    return pixels, {name: [mask.tolist() for mask in masks] for name, masks in splits.galleries.items()}


@settings(max_examples=60)
@given(COMMANDS, data_sets(), data_sets())
def test_images_in_other_roles_make_another_run(command, first, second):
    config = config_of(command)
    runs = [(data, split_or_reject(config, data)) for data in (first, second)]
    assert roles(*runs[0]) == roles(*runs[1]) or name_of_data(*runs[0]) != name_of_data(*runs[1])


@settings(max_examples=60)
@given(COMMANDS, data_sets())
def test_the_fingerprint_alone_names_only_the_split_that_it_always_named(command, data):
    splits = split_or_reject(config_of(command), data)
    if name_of_data(data, splits) == data.fingerprint:
        plain = replace(without_later_facts(data), is_query=None, is_gallery=None)
        usual = split_data(config_of(command.replace(" dataset.unseen_classes=false", "")), plain)
        assert roles(data, splits) == roles(plain, usual)


@pytest.mark.parametrize("part", ["train", "validation", "test"])
def test_a_tasks_own_choice_of_images_is_in_the_name(part, monkeypatch):
    config = config_of(f"loss=ce loss.k=2 dataset.val_fraction=0.3 task._target_={__name__}.Choosy")
    data, names = ImageData(Split(PIXELS[:42], LABELS[:42]), Split(PIXELS[42:], LABELS[42:]), 6), set()
    for row in range(3):
        monkeypatch.setitem(LEFT_OUT, part, row)
        names.add(name_of_data(data, split_data(config, data)))
    assert len(names) == 3


@pytest.mark.parametrize(
    ("command", "group"),
    [("loss=ce noise=0.5 algorithm=sam", group) for group in ("task", "loss", "algorithm", "noise", "dataset")]
    + [("dataset=cub sampler=distance", group) for group in ("task", "sampler", "model", "optimizer", "schedule")],
)
def test_another_class_under_the_same_name_is_another_run_and_not_the_papers(command, group):
    (ours,) = planned(*command.split())
    options = getattr(ours, group)
    changed = options | {"_target_": "mine.Own"} if isinstance(options, dict) else replace(options, _target_="mine.Own")
    theirs = complete(replace(ours, protocol="custom", **{group: changed}))
    assert run_name(identity(ours, "data")) != run_name(identity(theirs, "data"))
    assert (ours.protocol, theirs.protocol) == ("paper", "custom")


def test_a_subclass_with_no_keys_does_not_get_the_baselines_result(tmp_path, capsys):
    assert train(tmp_path, *TINY, "loss=ce") == 0
    baseline = only_run(tmp_path)
    assert train(tmp_path, *TINY, "loss=ce", f"task._target_={__name__}.Doubled") == 0
    (own,) = set(run_folders(tmp_path)) - {baseline}
    assert "already finished" not in capsys.readouterr().out
    assert result_of(own)["train_loss"] > 1.5 * result_of(baseline)["train_loss"]


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=0,1"]])
def test_a_new_run_is_split_once(tmp_path, monkeypatch, sweep):
    seeds, split = [], Classification.split
    monkeypatch.setattr(Classification, "split", lambda task, data: seeds.append(task.config.seed) or split(task, data))
    assert train(tmp_path, *TINY, "loss=ce", "trainer.epochs=1", *sweep) == 0
    assert seeds == ([0, 1] if sweep else [0])
