"""From a folder with known wrong labels to suspects, and to short lists that stay short."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from PIL import Image

from seqdraw import api
from seqdraw.cli import check_labels, evaluate, predict
from seqdraw.inference.suspects import find_suspects
from seqdraw.metrics.conformal import conformal_threshold
from seqdraw.models import small_cnn
from tests.cli.test_after_training import run
from tests.cli.test_predict import paint, rows_of
from tests.running import only_run, train

SHADES = ["red", "lime", "blue", "yellow", "cyan", "magenta", "white", "black"]
PER_CLASS, EVERY = 50, 7


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A file's name starts with its true class. One in seven lies in another, and two classes are tiny."""
    root, random = tmp_path_factory.mktemp("wrong"), np.random.default_rng(0)
    for number, place in enumerate(np.arange(len(SHADES)).repeat(PER_CLASS)):
        label = SHADES[(place + (0 if number % EVERY else random.integers(1, len(SHADES)))) % len(SHADES)]
        paint(root / "photos" / label / f"{SHADES[place]}_{number}.jpg", SHADES[place], number)
    for number, name in enumerate(["=grey", "=grey", "=grey", "teal"]):
        paint(root / "photos" / name / f"{name}_{number}.jpg", name.strip("="), number)
    torch.manual_seed(0)
    safetensors.torch.save_file(small_cnn(3, width=8).state_dict(), root / "weights.safetensors")
    return root


@pytest.fixture(scope="module")
def keys(folder):
    network = ["model=small_cnn", "model.width=8", f"model.weights={folder / 'weights.safetensors'}"]
    return ["dataset=folder", f"data_dir={folder / 'photos'}", *network, "dataset.image_size=8", "trainer.workers=0"]


@pytest.fixture(scope="module")
def probe(folder, keys):
    own = ["recipe=probe", "dataset.val_fraction=0.5", "dataset.test=none", "trainer.plots=false"]
    assert train(folder / "runs", *keys, *own) == 0
    return only_run(folder / "runs")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def truth_of(row):
    return Path(row["path"]).name.partition("_")[0]


def test_the_wrong_labels_come_first_with_their_true_class_and_nothing_moves(folder, keys, capsys):
    files = sorted(map(str, (folder / "photos").glob("*/*")))
    assert run(check_labels, *keys, "--to", "out/suspects.csv") == 0
    rows, count = rows_of(Path("out/suspects.csv")), len(range(0, len(SHADES) * PER_CLASS, EVERY))
    assert list(rows[0]) == ["path", "label", "suggested", "score", "flagged"]
    assert sorted(row["path"] for row in rows) == files == sorted(map(str, (folder / "photos").glob("*/*")))
    assert all(row["label"] != row["suggested"] == truth_of(row) for row in rows[:count])
    flagged = [place for place, row in enumerate(rows) if row["flagged"] == "true"]
    assert len(flagged) > count / 2 and max(flagged) < count
    unjudged = {(row["label"], row["score"], row["flagged"]) for row in rows[-4:]}
    assert unjudged == {("'=grey", "", "false"), ("teal", "", "false")}
    assert "too few to check: =grey, teal" in capsys.readouterr().err and Image.open("out/suspects.png").width > 1000
    assert run(check_labels, *keys, "--to", "out/suspects.csv") == 0, "its own sheet may be replaced"


def test_a_picture_of_the_users_is_not_replaced_by_the_sheet(keys, capsys):
    Image.new("RGB", (3, 3)).save("suspects.png")
    assert run(check_labels, *keys) == 2 and "would replace suspects.png" in capsys.readouterr().err
    assert Image.open("suspects.png").size == (3, 3)


def test_copies_of_a_wrong_label_do_not_vouch_for_each_other():
    random, labels = np.random.default_rng(0), np.arange(3).repeat(20)
    features = random.normal(size=(60, 200)) + 8 * np.eye(200)[labels]
    labels[0], places = 1, np.r_[np.arange(60), np.zeros(10, int)]
    apart, together = (find_suspects(features[places], labels[places], units) for units in (np.arange(70), places))
    assert apart.suggested[0] == 1 and together.suggested[0] == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--to suspects.txt", "Use --to suspects.csv"),
        ("dataset.fraction=0.01 dataset.test=none", "two classes with 5 images"),
        ("dataset=table --to labels.csv", "holds the labels themselves"),
        ("dataset.image_sise=8", "dataset.image_sise"),
        ("datset=folder", "Did you mean dataset?"),
    ],
)
def test_a_check_that_cannot_work_is_refused(keys, capsys, words, message):
    Path("labels.csv").write_text("path,label")
    assert (
        run(check_labels, *(key for key in keys if key != "dataset=folder" or "table" not in words), *words.split())
        == 2
    )
    assert message in capsys.readouterr().err and [file.read_text() for file in Path().iterdir()] == ["path,label"]


def test_long_lists_are_explained_and_the_correction_shortens_them(folder, probe, capsys):
    def lists(*words):
        assert run(predict, probe, folder / "photos", "--coverage", 0.95, *words) == 0
        rows, printed = rows_of(Path("predictions.csv")), capsys.readouterr()
        size = np.mean([int(row["size"]) for row in rows])
        assert f"mean size of a list is {size:.1f} of the 10 classes" in printed.out
        assert np.mean([truth_of(row) in json.loads(row["classes"]) for row in rows]) > 0.95
        return size, printed.err

    size, said = lists()
    assert size > 4 and "look wrong at random" in said and "--label-noise auto" in said
    for share in ("auto", 0.16):
        shorter, said = lists("--label-noise", share)
        assert shorter < size / 2 and "an estimate and no promise" in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--label-noise auto", "Add --coverage"),
        ("--coverage 0.9 --label-noise 0.4", "would cover far less"),
        ("--coverage 0.9 --label-noise 15", "up to 0.5"),
        ("--coverage 0.9 --label-noise 15%", "up to 0.5"),
    ],
)
def test_a_share_that_is_none_is_refused(folder, probe, capsys, words, message):
    assert run(predict, probe, folder / "photos", *words.split()) == 2 and message in capsys.readouterr().err


def test_an_older_run_gains_the_correction_and_exports_it_when_it_is_scored(probe, tmp_path):
    older = shutil.copytree(probe, tmp_path / "older")
    (older / "validation_lists.npz").unlink()
    scores = torch.from_numpy(np.load(older / "validation_scores.npy"))
    assert api.load(older).threshold(0.95) == conformal_threshold(scores, 0.95)
    with pytest.raises(ValueError, match=r"evaluate\.py"):
        api.load(older).threshold(0.95, "auto")
    assert run(evaluate, older, "--precision=fp32", "--export", "model.safetensors") == 0
    assert api.load(older).threshold(0.95) == pytest.approx(api.load(probe).threshold(0.95))
    assert api.load(older).threshold(0.95, "auto") == pytest.approx(api.load(probe).threshold(0.95, "auto"))
    with safetensors.safe_open("model.safetensors", "pt") as file:
        assert json.loads(file.metadata()["short_lists"])["label_noise"] == api.load(probe).noise_share("auto")


def test_the_lists_allow_for_classes_that_have_no_validation_image(probe, tmp_path):
    assert np.load(probe / "validation_lists.npz")["unvalidated"] == pytest.approx(1 / 404)
    copy = shutil.copytree(probe, tmp_path / "copy")
    np.savez(copy / "validation_lists.npz", **(dict(np.load(probe / "validation_lists.npz")) | {"unvalidated": 0.2}))
    model, scores = api.load(copy), np.load(probe / "validation_scores.npy")
    assert 0.6 <= 0.8 * (scores >= model.threshold(0.6)).mean() < 0.61
    for coverage in (0.95, 0.7999):
        with pytest.raises(ValueError, match=f"20.0% of the images are in classes too small.*of {coverage}") as refusal:
            model.short_lists(torch.zeros(1, 3, 8, 8), coverage)
    advised = float(str(refusal.value).split("under ")[1].split(",")[0])
    assert advised > 0.78 and model.threshold(advised) == scores.min()
