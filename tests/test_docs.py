"""The manual's examples run, its commands compose, and its links lead somewhere."""

import importlib
import json
import re
import shlex
import sys
from pathlib import Path
from statistics import fmean

import pytest
import torch
from PIL import Image

from seqdraw.api import load, load_runs
from tests.cli.test_predict import paint, rows_of
from tests.cli.test_wrong_labels import SHADES
from tests.running import ROOT, history_of, planned, result_of, train

pytestmark = pytest.mark.integration

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("slurm/*.md"), *ROOT.glob("results/*.md")])
EXTENDING, OWN_IMAGES = ROOT / "docs" / "extending.md", ROOT / "docs" / "own-images.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def train_commands(page):
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    starts = ("train.py", "scripts/run.sh", "slurm/single.sbatch", "slurm/multinode.sbatch")
    return [words[place + 1 :] for words in lines for place, word in enumerate(words) if word in starts]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_is_true_to_the_code(page, tmp_path, monkeypatch):
    for target in re.findall(r"\]\(([^)]+)\)", page.read_text(encoding="utf-8")):
        if target.startswith("https://"):
            continue
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE) if anchor else ()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (
            target
        )
    if page not in (EXTENDING, OWN_IMAGES):
        monkeypatch.chdir(tmp_path)
        for code in blocks(page, "python"):
            exec(code, {})
        for words in train_commands(page):
            overrides = [word for word in words if "=" in word and not word.startswith("hydra")]
            one_seed = [] if any(word.startswith("seed=") for word in overrides) else ["seed=0"]
            assert planned(*overrides, *one_seed)


def follow(page, folder, monkeypatch, smaller):
    """Writes the page's files and runs its commands, in order. Returns what its other code defines.

    `smaller` gives the overrides that shrink a command's runs.
    """
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    names = {}
    for language, text in re.findall(
        r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    ):
        if named := re.match(r"# (\S+\.(?:py|yaml))\n", text):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            with (folder / named[1]).open("a") as file:
                file.write(text[named.end() :])
            sys.modules.pop("mine", None)
            importlib.invalidate_caches()
        elif language == "python":
            exec(text, names)
        for line in text.splitlines() if language == "sh" else ():
            _, script, *words = shlex.split(line, comments=True)
            words = [
                path for word in words for path in (sorted(map(str, Path().glob(word))) if "*" in word else [word])
            ]
            if script == "train.py":
                assert train("runs", *words, *smaller(words)) == 0
            else:
                own = smaller(words) if "check_labels" in script else []
                importlib.import_module(f"seqdraw.cli.{Path(script).stem}").main([*words, *own])
    sys.modules.pop("mine", None)
    return names


def test_the_extensions_work_from_outside_the_repository(tmp_path, monkeypatch):
    for place, colour in enumerate(["red", "lime", "blue"]):
        for number in range(10):
            paint(tmp_path / "photos" / colour / f"{number}.jpg", colour, 100 * place + number)
    ours = {path: path.stat().st_mtime_ns for path in [*ROOT.glob("src/**/*.py"), *ROOT.glob("configs/**/*.yaml")]}

    def smaller(words):
        own = ["dataset=demo", "+model.depth=1", "dataset.fraction=0.2"] if "model=timm" in words else ["model.width=2"]
        return [*own, "trainer.epochs=1", "trainer.plots=false", "trainer.workers=0"]

    follow(EXTENDING, tmp_path, monkeypatch, smaller)
    assert ours == {path: path.stat().st_mtime_ns for path in ours}
    runs = load_runs(tmp_path / "runs")
    assert set(runs["status"]) == {"finished"} and len(runs) == 12
    assert set(runs["dataset.name"]) == {"demo", "shades", "shop", "folder"} and "nearer" in set(runs["sampler.name"])
    assert runs["schedule._target_"].str.endswith("PolynomialLR").sum() == 1
    assert set(runs.loc[runs["dataset.name"] == "shades", "dataset.image_size"]) == {8}
    assert runs["val_brier"].notna().sum() == 1 and "sink" in set(runs["noise.kind"])
    (trusting,) = (tmp_path / "runs").glob("*-trusting-*")
    assert 0 < history_of(trusting)[0]["train_trust"] <= 1
    (table,) = (tmp_path / "runs").glob("*-margins-*/margins.csv")
    rows, (epoch,) = rows_of(table), history_of(table.parent)
    assert all(Path(row["path"]).is_file() and Path(row["path"]).parent.name == row["label"] for row in rows)
    assert fmean(float(row["margin"]) for row in rows) == pytest.approx(epoch["train_margin"], abs=1e-5)
    counts = result_of(next((tmp_path / "runs").glob("shop-*")))["provenance"]["data"]
    assert (counts["queries"], counts["gallery"]) == (30, 90)
    assert 0 < history_of(next((tmp_path / "runs").glob("*-rising_q-*")))[0]["train_q"] < 0.7
    assert {"perceptron", "vit_tiny_patch16_224"} <= set(runs["model.name"])
    assert_the_study_has_its_table(tmp_path / "study")


def assert_the_study_has_its_table(folder):
    runs = load_runs(folder)
    asked = ["model.name", "dataset.imbalance", "noise.rate", "trainer.grad_clip", "trainer.grad_accum_steps"]
    assert runs[asked].to_numpy().tolist() == [["perceptron", 4, 0.5, 1, 2]] * 6
    table = (folder / "report" / "hinge_study.tex").read_text(encoding="utf-8")
    assert (
        r"\caption{A hinge under label noise. Test accuracy in percent on synthetic images, over three seeds.}" in table
    )
    for loss, name in {"ce": "Cross-entropy", "hinge": "Top-5 hinge (ours)"}.items():
        scores = runs.loc[runs["loss.name"] == loss, "top1"]
        (row,) = (line for line in table.splitlines() if line.startswith(f"{name} & "))
        assert rf"{scores.mean():.1f} $\pm$ {scores.std():.1f}" in row.split(" & ")[1]
    written = {re.split(r"[.-]", path.name)[0] for path in (folder / "report").iterdir()}
    assert written == {"hinge_study", "claims", "index", "runs", "tables"}
    assert (folder / "report" / "hinge_study-1.pdf").is_file()
    assert {row["claim"] for row in rows_of(folder / "report" / "claims.csv")} == {"The hinge beats cross-entropy"}


def test_photos_lead_to_suspects_a_model_short_lists_a_search_and_exports(tmp_path, monkeypatch):
    colours = sorted(SHADES)
    for place, colour in enumerate(colours):
        for number in range(26):
            paint(tmp_path / "photos" / colour / f"{number}.jpg", colour, 100 * place + number)
        paint(tmp_path / "new" / f"0{colour}.jpg", colour, 999)
    misplaced = paint(tmp_path / "photos" / "red" / "misplaced.jpg", "blue", 998)
    # A greyscale photo that its camera held on its side.
    (turned := Image.Exif())[0x0112] = 6
    Image.radial_gradient("L").crop((0, 0, 90, 60)).save(tmp_path / "new" / "photo.jpg", exif=turned)
    smaller = ["dataset.image_size=28", "dataset.val_fraction=0.5", "trainer.batch_size=16", "trainer.epochs=6"]
    names = follow(OWN_IMAGES, tmp_path, monkeypatch, lambda _: [*smaller, "trainer.workers=0", "trainer.plots=false"])

    worst = rows_of(tmp_path / "suspects.csv")[0]
    assert (tmp_path / worst["path"], worst["suggested"], worst["flagged"]) == (misplaced, "blue", "true")
    *predictions, photo = rows_of(tmp_path / "predictions.csv")
    assert [row["class_1"] for row in predictions] == colours
    for file in ("lists.csv", "shorter.csv"):
        *lists, of_photo = (json.loads(row["classes"]) for row in rows_of(tmp_path / file))
        assert [own[0] for own in lists] == colours
    assert names["short_list"] == of_photo
    matches = [tmp_path / row["match_1"] for row in rows_of(tmp_path / "matches.csv")[:-1]]
    assert ["blue" if match == misplaced else match.parent.name for match in matches] == colours
    torch.testing.assert_close(names["prepared"]("new/photo.jpg", names["about"]), names["images"], rtol=0, atol=1e-5)
    assert float(names["from_onnx"].max()) == pytest.approx(float(photo["probability_1"]), abs=1e-4)
    tuned = load(next((tmp_path / "runs").glob("*-resnet18-*")))
    torch.testing.assert_close(names["from_timm"], tuned.probabilities(names["images"]), rtol=0, atol=1e-4)
