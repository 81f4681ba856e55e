"""A stored run is found by the values that it recorded, whatever its folder's hash."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from seqdraw import api
from seqdraw.runs import index
from seqdraw.runs.defaults import built_in_defaults, is_built_in, signature_defaults
from seqdraw.runs.folder import RunFolder
from seqdraw.runs.locating import Locator
from seqdraw.runs.name import settings
from tests.cli.test_predict import paint
from tests.running import ROOT, TINY, assert_same_ending, only_run, planned, run_folders, train

QUICK = [*TINY, "dataset.fraction=0.2", "dataset.image_size=8", "trainer.epochs=1"]
OWN_LOSS = [*QUICK, "loss=elr", f"loss._target_={__name__}.Mine", "~loss.momentum", "~loss.strength"]


class Mine(torch.nn.Module):
    def __init__(self, k, scale=1.0):
        super().__init__()

    def forward(self, logits, target):
        return F.cross_entropy(logits, target)


class WithMargin(Mine):
    def __init__(self, k, scale=1.0, margin=0.0):
        super().__init__(k)


class WithAnotherDefault(Mine):
    def __init__(self, k, scale=2.0):
        super().__init__(k)


class WithoutScale(Mine):
    def __init__(self, k):
        super().__init__(k)


def folder_of(out_dir, *arguments):
    return Locator().run_of(*planned(f"out_dir={out_dir}", *arguments)).folder.path


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out_dir = tmp_path_factory.mktemp("runs")
    assert train(out_dir, *OWN_LOSS) == 0
    return only_run(out_dir)


@pytest.fixture
def edit(monkeypatch):
    return lambda edited: monkeypatch.setattr(sys.modules[__name__], "Mine", edited)


def test_the_record_has_the_defaults_of_every_class(finished):
    record = json.loads((finished / "run.json").read_text())
    recorded = record["defaults"] | record["settings"]
    assert (recorded["loss.scale"], recorded["optimizer.nesterov"], recorded["trainer.ema"]) == (1, False, None)
    assert recorded["task._target_"].endswith(".Classification") and "optimizer.fused" not in recorded


@pytest.mark.parametrize(
    ("edited", "typed"),
    [(WithMargin, []), (WithMargin, ["+loss.margin=0"]), (WithoutScale, []), (Mine, ["+loss.scale=1"])],
)
def test_an_argument_at_its_default_makes_no_new_run(finished, edit, edited, typed):
    edit(edited)
    assert folder_of(finished.parent, *OWN_LOSS, *typed) == finished


@pytest.mark.parametrize(
    ("edited", "typed"),
    [
        (WithMargin, "+loss.margin=0.1"),
        (WithAnotherDefault, "seed=0"),
        (Mine, "+loss.scale=2"),
        (Mine, "+optimizer.nesterov=true"),
        (Mine, f"loss._target_={__name__}.WithMargin"),
        (Mine, "dataset.split_seed=1"),
    ],
)
def test_a_changed_value_default_class_or_split_is_another_run(finished, edit, edited, typed):
    edit(edited)
    assert not folder_of(finished.parent, *[word for word in OWN_LOSS if word[:13] != typed[:13]], typed).exists()


def test_runs_from_before_and_after_an_argument_was_added_report_alike(finished, edit, tmp_path):
    shutil.copytree(finished, tmp_path / finished.name)
    edit(WithMargin)
    assert train(tmp_path, *OWN_LOSS, "+loss.margin=0", "seed=1") == 0
    assert list(api.load_runs(tmp_path)["loss.margin"]) == [0, 0]


def rewritten(finished, out_dir, change):
    """Returns a copy under another hash, with its record changed."""
    folder = shutil.copytree(finished, out_dir / f"{finished.name[:-10]}0123456789")
    record = json.loads((folder / "run.json").read_text())
    change(record)
    (folder / "run.json").write_text(json.dumps(record))
    return folder


@pytest.mark.parametrize(
    ("change", "is_found"),
    [
        (lambda record: record["settings"].pop("trainer.patience"), True),
        (lambda record: record["settings"].update({"task._target_": "seqdraw.gone.Classification"}), True),
        (lambda record: record["settings"].update({"task._target_": "seqdraw.gone.Another"}), False),
        (lambda record: record["provenance"]["data"].update(split="another"), False),
        (lambda record: record["provenance"]["data"].update(checksum="another"), False),
    ],
    ids=["a later key of config.yaml", "a moved class", "another class", "another split", "other bytes"],
)
def test_only_the_record_counts(finished, tmp_path, change, is_found):
    folder = rewritten(finished, tmp_path, change)
    assert (folder_of(tmp_path, *OWN_LOSS) == folder) == is_found


def test_a_class_of_the_same_name_elsewhere_in_the_package_is_another(finished, tmp_path, monkeypatch):
    monkeypatch.setattr("seqdraw.schedules.Classification", Mine, raising=False)
    moved = {"task._target_": "seqdraw.schedules.Classification"}
    assert rewritten(finished, tmp_path, lambda record: record["settings"].update(moved)) != folder_of(
        tmp_path, *OWN_LOSS
    )


def test_a_sweep_reads_each_record_once_and_only_those_that_may_match(finished, tmp_path, monkeypatch):
    for name in (*(f"{finished.name[:-10]}{number:010}" for number in range(5)), "demo-small_cnn-ce-seed0-0123456789"):
        (tmp_path / name).mkdir()
        shutil.copy(finished / "run.json", tmp_path / name)
    opened, locator = [], Locator()
    monkeypatch.setattr(index, "RunFolder", lambda folder: opened.append(folder) or RunFolder(folder))
    for config in planned(f"out_dir={tmp_path}", *OWN_LOSS, "optimizer.lr=0.01,0.02,0.03"):
        assert not locator.run_of(config).folder.path.exists()
    assert len(opened) == len(set(opened)) == 5


def test_the_defaults_read_from_the_source_are_those_of_the_signatures():
    commands = [f"loss={file.stem}" for file in (ROOT / "configs" / "loss").glob("*.yaml")]
    commands += ["dataset=omniglot sampler=asr_ppo,distance,random,semihard,soft_hard"]
    commands += ["dataset=folder recipe=probe algorithm=sam,coteaching noise=pair"]
    for command in commands:
        for config in planned(*command.split()):
            ours = {
                key: value for key, value in settings(config).items() if "_target_" not in key or is_built_in(value)
            }
            assert built_in_defaults(ours) == signature_defaults(ours) != {}


@pytest.mark.parametrize("method", ["loss=ce loss.k=2 noise=symmetric", "loss=triplet sampler=distance"])
def test_a_replayed_run_resumes_on_its_recorded_images_after_photos_were_added(tmp_path, at_step, method, capsys):
    for place, colour in enumerate(["red", "lime", "blue", "yellow"]):
        for number in range(12):
            paint(tmp_path / "photos" / colour / f"{number}.jpg", colour, 100 * place + number)
    command = ["dataset=folder", f"data_dir={tmp_path / 'photos'}", "model=small_cnn", "model.width=2", *method.split()]
    command += ["dataset.image_size=8", "trainer.batch_size=8", "trainer.epochs=2", "trainer.workers=0"]
    command += ["trainer.plots=false", "dataset.val_fraction=0.2", "trainer.checkpoint_minutes=0"]
    assert train(tmp_path / "unbroken", *command) == 0
    at_step(3, lambda trainer: sys.exit(9))
    assert train(tmp_path / "stopped", *command) == 9
    stopped, moved = only_run(tmp_path / "stopped"), Path(shutil.move(tmp_path / "photos", tmp_path / "moved"))
    paint(moved / "red" / "added.jpg", "red", 999)

    assert train(stopped.parent, "--config-path", stopped, f"data_dir={moved}") == 0
    assert "Resuming at step 2" in capsys.readouterr().out
    assert_same_ending(only_run(stopped.parent), only_run(tmp_path / "unbroken"))
    assert train(stopped.parent, *command, f"data_dir={moved}") == 0
    assert len(run_folders(stopped.parent)) == 2
