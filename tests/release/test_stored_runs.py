"""Every archived run of every release opens, and is found by its command where the changelog says so."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from seqdraw import api
from seqdraw.cli import evaluate, predict, report
from tests.release import written_for_241b023 as written
from tests.release.archives import RECORDED, RELEASES, ROUNDING, RUNS, arguments, command_of, contents, losses, unpack
from tests.running import assert_same_ending, checkpoint_of, only_run, result_of, run_folders, train
from tests.tiers import slow_after, slow_unless

pytestmark = pytest.mark.integration

OWN = ["--config-dir", "own"]
# The changelog gives the overrides of each loss that is gone, and of each default that has changed.
REMOVED_LOSSES = {
    "loss=wswr_robust": "loss=wswr_exact loss.p_k=[0.5,0,0,0,0.5] loss.temperature=3 loss.q=0.5 tuned.sgd.lr=0.3",
    "loss=svm_tuned": "loss=svm",
    "loss=wswr_mixed": "loss=wswr_exact loss.p_k=[0.9,0,0,0,0.1]",
}
# It also says why these runs of 4ba1574 need --config-path.
ONLY_BY_CONFIG_PATH = ("removed_loss", "own_builder", "copies", "copies_retrieval", "deep")
ADDED_KEYS = {
    "windows_table": ["dataset.encoding=cp1252"],
    "utf16_table": ["dataset.encoding=utf-16"],
    "pads_retrieval": ["task.with_replacement=false"],
    "frozen": ["model.head_calibrated=false"],
}


@pytest.fixture
def stored(release, tmp_path, monkeypatch):
    unpack(release, tmp_path, monkeypatch)
    return tmp_path


def where_it_ran(folder):
    segments = result_of(folder)["provenance"]["stretches"]
    return {(one["hardware"], one["threads"], one["versions"]["torch"], one["versions"]["numba"]) for one in segments}


@pytest.mark.parametrize(("release", "run"), RUNS)
def test_a_stopped_run_resumes_from_its_config_and_ends_like_the_finished_one(stored, release, run, capsys):
    stopped, features = only_run(f"{run}_stopped"), contents("cache/features").keys()
    assert train(stopped.parent, "--config-path", stopped, *OWN) == 0
    assert "Resuming at step" in capsys.readouterr().out and only_run(stopped.parent) == stopped
    finished = only_run(f"{run}_finished")
    assert losses(stopped) == pytest.approx(losses(finished), rel=ROUNDING)
    if release == "4ba1574" and where_it_ran(stopped) == where_it_ran(finished):
        assert_same_ending(stopped, finished)
    assert json.loads((stopped / "run.json").read_text())["format"] == 2
    embedded = [path for path in contents("cache/features").keys() - features if path.parent.name.startswith("v2")]
    assert not embedded
    assert train(stopped.parent, "--config-path", stopped, *OWN) == 0
    assert "already finished" in capsys.readouterr().out


@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_releases_cached_features_serve(stored, release, monkeypatch):
    monkeypatch.setattr("seqdraw.engine.features._embed", None)
    command = command_of(release, "frozen")
    assert train("runs", *command) == 0
    if release != "63f9ee9":  # Its features go by the whole data set.
        first, second, *_ = sorted(Path("photos/train").iterdir())
        min(first.iterdir()).rename(second / "moved.jpg")
        assert train("runs", *command) == 0 and len(run_folders("runs")) == 2


@pytest.mark.parametrize("release", ["4ba1574"])
@pytest.mark.parametrize("run", [run for run in RECORDED["4ba1574"]["runs"] if run not in ONLY_BY_CONFIG_PATH])
def test_a_run_of_the_last_release_is_found_by_its_command(stored, release, run, capsys):
    before = contents(f"{run}_finished")
    assert train(f"{run}_finished", *command_of(release, run), *ADDED_KEYS.get(run, [])) == 0
    assert "already finished" in capsys.readouterr().out and contents(f"{run}_finished") == before


@pytest.mark.parametrize(
    ("release", "run", "implied"),
    [
        ("9302e3d", "classification", []),
        ("9302e3d", "retrieval", ["sampler.ppo=replay"]),
        ("63f9ee9", "retrieval", []),
        ("241b023", "averaged", ["trainer.ema_warmup=false"]),
        ("241b023", "own_task", []),
    ],
)
def test_an_earlier_run_is_found_by_the_values_that_it_implied(stored, release, run, implied, capsys):
    assert train(f"{run}_stopped", *command_of(release, run), *implied) == 0
    assert "Resuming at step" in capsys.readouterr().out
    if implied:
        assert train(f"{run}_stopped", *command_of(release, run)) == 0
        assert len(run_folders(f"{run}_stopped")) == 2


def assert_predicts_as_it_did(folder):
    if not Path("new").exists():  # The first release stored no predictions.
        model = api.load(folder)
        assert model.classes == (None if "retrieval" in folder.parent.name else [str(number) for number in range(8)])
        assert model(model.preprocess(Image.new("RGB", (50, 40)))[None]).shape == (1, 8 if model.classes else 4)
        return
    predict.main([str(folder), "new", *OWN])
    if "retrieval" in folder.parent.name:
        with np.load("embeddings.npz") as now, np.load(folder.parent / "embeddings.npz") as then:
            np.testing.assert_allclose(now["embeddings"], then["embeddings"], atol=1e-4)
        Path("embeddings.npz").unlink()
        return
    now, then = (
        list(csv.reader((place / "predictions.csv").read_text().splitlines())) for place in (Path(), folder.parent)
    )
    assert [row[:2] for row in now] == [row[:2] for row in then]
    assert [float(row[2]) for row in now[1:]] == pytest.approx([float(row[2]) for row in then[1:]], abs=1e-4)
    Path("predictions.csv").unlink()


@pytest.mark.parametrize(("release", "run"), RUNS)
def test_a_finished_run_scores_and_predicts_as_it_did(stored, release, run):
    folder = only_run(f"{run}_finished")
    evaluate.main([str(folder), "--export", "--precision=fp32", "--device=cpu", "--json", "scores.json", *OWN])
    scores, recorded = json.loads(Path("scores.json").read_text()), result_of(folder)["metrics"]
    assert {name: scores[name] for name in recorded} == pytest.approx(recorded)
    if release == "9302e3d":
        exported = safetensors.torch.load_file(folder / "model.safetensors")
        torch.testing.assert_close(exported, dict(checkpoint_of(folder)["model"]), rtol=0, atol=0)
    assert_predicts_as_it_did(folder)


@pytest.mark.parametrize("release", RELEASES)
def test_every_run_reports_and_predicts_without_its_data(stored, release, capsys):
    for folder in ("photos", "copies", "deep", "cache"):
        shutil.rmtree(folder, ignore_errors=True)
    report.main([str(stored), *OWN])
    assert "Skipped" not in capsys.readouterr().err
    folders = list(stored.glob("*/*/run.json"))
    assert len(api.load_runs(stored)) == len(folders) >= 2 * len(RECORDED[release]["runs"])
    for run in RECORDED[release]["runs"]:
        assert_predicts_as_it_did(only_run(f"{run}_finished"))


SEEDED = [(release, command) for release in RELEASES[:3] for command in RECORDED[release]["losses"]]


@pytest.mark.parametrize(("release", "command"), slow_unless(lambda case: case[0] == "241b023", SEEDED))
def test_a_seeded_run_gives_the_same_losses(stored, release, command):
    typed = " ".join(REMOVED_LOSSES.get(word, word) for word in command.split())
    if "trainer.ema=" in typed:
        typed += " trainer.ema_warmup=false"
    assert train("runs", *arguments(release, typed)) == 0
    assert losses(only_run("runs")) == pytest.approx(RECORDED[release]["losses"][command], rel=ROUNDING)


@pytest.mark.parametrize(("release", "run"), slow_after(1, [("9302e3d", "retrieval"), ("63f9ee9", "classification")]))
def test_a_stored_config_trains_afresh_in_another_folder(stored, release, run):
    folder = only_run(f"{run}_finished")
    assert train("again", "--config-path", folder, "trainer.plots=false") == 0
    assert losses(only_run("again")) == pytest.approx(losses(folder), rel=ROUNDING)


@pytest.mark.parametrize("release", ["63f9ee9"])
def test_the_first_releases_class_order_holds_after_an_image_is_added(stored):
    folder = only_run("first_release")
    before = api.load(folder).classes
    shutil.copy(next(Path("new").iterdir()), next(Path("photos/train").iterdir()))
    assert api.load(folder).classes == before == ["1", "10", "2", "20"]


@pytest.mark.parametrize("release", ["63f9ee9"])
def test_a_command_whose_split_has_changed_is_another_run(stored, release):
    assert train("folder_retrieval_finished", *command_of(release, "folder_retrieval")) == 0
    assert len(run_folders("folder_retrieval_finished")) == 2


@pytest.mark.parametrize("release", ["241b023"])
def test_a_users_task_that_took_the_baselines_name_is_not_taken_for_it(stored, release, capsys):
    own = only_run("own_task_finished")
    baseline = [word for word in command_of(release, "own_task") if word != "task=doubled"]
    assert train(own.parent, *baseline) == 0
    assert "already finished" not in capsys.readouterr().out
    tasks = api.load_runs(own.parent).set_index("run")["task._target_"]
    assert len(tasks) == 2 and tasks[own.name] == f"{written.__name__}.Doubled"


@pytest.mark.parametrize("release", ["241b023"])
def test_a_stored_gallery_is_not_taken_for_other_queries(stored, release, monkeypatch):
    out_dir, data = "own_gallery_retrieval_finished", written.read_with_gallery(None, None)
    swapped = replace(data, is_query=data.is_gallery, is_gallery=data.is_query)
    for count, other in enumerate([swapped, replace(data, is_query=None, is_gallery=None)], 2):
        monkeypatch.setattr(written, "read_with_gallery", lambda data_dir, cache_dir, other=other: other)
        assert train(out_dir, *command_of(release, "own_gallery_retrieval")) == 0
        assert len(run_folders(out_dir)) == count
