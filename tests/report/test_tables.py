import json
import shutil

import pandas as pd
import pytest

from seqdraw.cli.report import main
from seqdraw.files import FORMAT
from seqdraw.papers.catalogue import printed_tables
from seqdraw.papers.printed import printed_scores
from seqdraw.papers.recipes import is_ours, locked_method
from seqdraw.report.commands import remainder_of
from seqdraw.report.methods import Namer
from seqdraw.report.options import Options
from seqdraw.report.runs import read_runs
from tests.report.made_up import cell, make_run, make_seeds, pivots
from tests.running import ROOT

ASR = "asr_ppo + triplet"


def test_a_cell_has_the_mean_the_spread_the_seeds_and_the_papers_figure(tmp_path, report):
    make_seeds(tmp_path, "loss=wswr noise=0.5", [87, 88, 89])
    make_seeds(tmp_path, "loss=ce noise=0.5", [80, "diverged", "running", "failed"])
    _, top5 = pivots(report(), "wswr_table1")
    wswr, ce, svm = (cell(top5, "0.5", loss) for loss in ("wswr", "ce", "svm"))
    assert (wswr.text(), wswr.paper_text) == ("88.0 ± 1.0 (n=3)", "paper 88.0, this repo -0.0")
    assert wswr.difference == pytest.approx(88 - 88.047)
    assert ce.text() == "80.0 (n=1), 1 diverged, 1 running, 1 failed"
    assert (svm.text(), svm.paper_text) == ("missing", "paper 85.4") and len(top5.shown) == 11


def test_sizes_are_never_pooled_and_only_full_size_is_scored(tmp_path, report):
    sizes = {"": 80, "protocol=laptop": 40, "protocol=laptop dataset.fraction=0.4": 60, "trainer.epochs=3": 9}
    for overrides, score in (sizes | {"dataset=demo": 99, "tag=again": 70}).items():
        make_seeds(tmp_path, f"loss=ce noise=0.5 {overrides}", [score])
    cells = [(pivot.group.size, cell(pivot, "0.5", "ce")) for pivot in pivots(report(), "wswr_table1")[::2]]
    assert {one.values: (size, one.difference is not None) for size, one in cells} == {
        (80,): ("full size", True),
        (70,): ("full size", True),
        (40,): ("laptop", False),
        (60,): ("laptop", False),
        (9,): ("custom", False),
        (99,): ("synthetic", False),
    }
    assert len({pivot.group.title for pivot in pivots(report(), "wswr_table1")}) == 6


def test_other_settings_are_another_method_and_other_noise_another_table(tmp_path, report):
    for overrides, score in {
        "noise=0": 1,
        "noise=0.5": 2,
        "noise=0.5 loss.baseline=none": 3,
        "noise=symmetric": 4,
    }.items():
        make_seeds(tmp_path, f"protocol=laptop {overrides}", [score])
    superclass, symmetric = pivots(report(), "wswr_table1")[::2]
    changed = cell(superclass, "0.5", "wswr (baseline=none)")
    assert (cell(superclass, "0.5", "wswr").values, changed.values, changed.paper) == ((2,), (3,), None)
    assert cell(symmetric, "0", "wswr").values == (1,) and "symmetric" in symmetric.group.title
    assert [one.paper for row in symmetric.rows.values() for one in row] == [None] * 77


@pytest.mark.parametrize("group", ["loss", "sampler"])
def test_each_option_at_its_defaults_is_the_published_method(tmp_path, group):
    names = sorted({path.stem for path in (ROOT / "configs" / group).glob("*.yaml")} - {"none"})
    for name in names:
        make_run(tmp_path, f"{'loss=triplet ' * (group == 'sampler')}{group}={name}", status="running")
    make_run(tmp_path, "dataset=imagenet loss=svm", status="running")
    assert all(locked_method(group, name, None) or is_ours(name) for name in names), (
        "Lock it in a recipe.yaml of seqdraw/papers."
    )
    methods = [Namer("method", Options())(run.settings) for run in read_runs(tmp_path)[0]]
    assert len(methods) == len(names) + 1 and not [method for method in methods if "(" in method]


def test_a_copied_run_counts_once_and_a_replaced_one_not_at_all(tmp_path, report):
    make_seeds(tmp_path / "a", "loss=ce", [50])
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    make_seeds(tmp_path / ".replaced", "loss=ce", [1, 2])
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert cell(pivots(report(), "wswr_table1")[0], "0", "ce").values == (50,)


@pytest.mark.parametrize("change", [{"source_digest": "b"}, {"precision": "bf16"}, {"devices": 4}])
def test_a_cell_that_mixes_conditions_is_marked(tmp_path, report, change):
    make_seeds(tmp_path, "loss=ce", [50, 51])
    assert "†" not in cell(pivots(report(), "wswr_table1")[0], "0", "ce").text()
    make_run(tmp_path, "loss=ce", {"top1": 52}, seed=2, stretch=change)
    pivot = pivots(report(), "wswr_table1")[0]
    assert cell(pivot, "0", "ce").text() == "51.0 ± 1.0 (n=3)†" and pivot.notes[-1].startswith("†")


def test_speeds_compare_only_on_like_hardware(tmp_path, report):
    make_seeds(tmp_path, "loss=ce noise=0.5", [1, 1], speed=40)
    make_seeds(tmp_path, "loss=wswr noise=0.5 loss.m=10", [1], speed=30)
    make_seeds(tmp_path, "loss=svm noise=0.5", [1], speed=90, stretch={"hardware": "A100"})
    (pivot,) = pivots(report(), "wswr_table2")
    assert [one.text() for one in pivot.rows["svm"][1:]] == ["1.0 (n=1)", *["1 on other hardware"] * 2]
    speed, relative = pivot.rows["wswr (m=10)"][2:]
    assert (speed.mean, speed.paper_text, relative.mean, relative.paper_text) == (30, "paper 25.0", 0.75, "paper 0.85")


def test_misprints_are_corrected_and_marked(tmp_path, report):
    figures = printed_scores(ROOT / "configs/experiment/asr_table3.yaml")
    found = {(*one.settings.values(), one.metric): (one.value, one.misprint) for one in figures}
    assert [found["sop", ASR, f"recall@{k}"] for k in (10, 100)] == [(87.37, "0.9447"), (94.47, "0.8737")]
    assert found["cars", "asr_reinforce + triplet", "recall@1"] == (71.45, "0.0.7145")
    make_seeds(tmp_path, "loss=ce", [1])
    (pivot,) = pivots(report(), "asr_table2")
    assert cell(pivot, "distance", "R@8").paper_text == "paper 88.1‡" and "0.0881" in pivot.notes[-1]


def test_the_long_run_gives_its_peaks_and_stays_out_of_the_other_tables(tmp_path, report):
    history = [{"epoch": epoch, "recall@1": 60 - abs(epoch - 44)} for epoch in range(151)]
    make_run(tmp_path, "dataset=cub trainer.epochs=150", {"recall@1": 1}, history=history)
    make_seeds(tmp_path, "dataset=cub", [60])
    (pivot,) = pivots(built := report(), "asr_table4")
    assert (pivot.rows[ASR][0].values, pivot.rows[ASR][0].difference) == ((44,), -2)
    assert [pivot.rows[ASR][0].values for pivot in pivots(built, "asr_table3")] == [(60,), (), ()]


def test_a_run_with_a_validation_split_stays_out_of_the_papers_tables(tmp_path, report):
    make_run(tmp_path, "loss=wswr_exact dataset.val_fraction=0.1", {"top1": 1, "val_top1": 2, "val_top5": 3})
    built = report()
    assert not any(pivot.group.runs for name in printed_tables() for pivot in pivots(built, name))


def edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("result.json", lambda text: text[:30]),
        ("result.json", lambda text: "[]"),
        ("result.json", lambda text: "{}"),
        ("result.json", edited(format=FORMAT + 1)),
        ("result.json", edited(metrics={"top1": "high"})),
        ("result.json", edited(metrics={"top1": float("nan")})),
        ("result.json", edited(metrics={})),
        ("result.json", edited(status="done")),
        ("run.json", edited(settings={})),
        ("run.json", lambda text: text.replace('"seed": 1', '"seed": [1]')),
        ("run.json", lambda text: text.replace('"tag": null', '"tog": null')),
        ("run.json", edited(provenance=None)),
        ("run.json", None),
        ("metrics.jsonl", lambda text: '{"epoch": 1, "to'),
    ],
)
def test_a_damaged_folder_is_named_and_skipped(tmp_path, report, file, damage):
    make_seeds(tmp_path, "loss=ce", [50])
    path = make_run(tmp_path, "loss=ce", {"top1": 1}, seed=1, name="hurt") / file
    path.write_text(damage(path.read_text())) if damage else path.unlink()
    built = report()
    assert [line.split(":")[0] for line in built.skipped] == ["hurt"]
    assert cell(pivots(built, "wswr_table1")[0], "0", "ce").values == (50,)


def test_files_saved_on_windows_read_the_same(tmp_path):
    folder = make_run(tmp_path, "loss=ce", {"top1": 1}, history=[{"epoch": 1, "top1": 1}])
    (before,), _ = read_runs(tmp_path)
    for path in folder.iterdir():
        path.write_text(path.read_text() + "\n", "utf-8-sig", newline="\r\n")
    assert [vars(run) for run in read_runs(tmp_path)[0]] == [vars(before)]


def test_a_users_loss_has_its_column_in_every_table_whatever_its_arguments(tmp_path, report):
    mine = {"loss__name": "mine", "loss___target_": "mine.Loss", "loss__m": 3}
    make_seeds(tmp_path, "loss=ce noise=0.5", [5], **mine)
    make_seeds(tmp_path, "loss=ce noise=1 loss.k=50", [6], **mine)
    make_seeds(tmp_path, "dataset=imagenet loss=ce", [7], **mine)
    first = {number: pivots(built, f"wswr_table{number}")[0] for built in [report()] for number in (1, 2, 3, 4)}
    places = {1: ("0.5", "mine"), 2: ("mine", "top-1"), 3: ("mine", "top-1"), 4: ("1", "mine")}
    assert [cell(first[number], *place).values for number, place in places.items()] == [(5,), (5,), (6,), (7,)]
    assert {pivot.group.size for pivot in first.values()} == {"full size"}


def test_two_settings_of_a_users_loss_are_two_columns(tmp_path, report):
    for m in (3, 100):
        make_seeds(tmp_path, "loss=ce", [m], loss__name="mine", loss__m=m)
    pivot = pivots(report(), "wswr_table1")[0]
    assert [cell(pivot, "0", f"mine (m={m})").values for m in (3, 100)] == [(3,), (100,)]


def test_a_run_in_no_table_is_named_with_the_reason(tmp_path, report):
    for loss in ("ce", "wswr"):
        make_seeds(tmp_path, f"protocol=laptop loss={loss}", [1])
    make_run(tmp_path, "protocol=laptop loss=ce", {"top1": 1}, loss__k=3, name="k")
    make_run(tmp_path, "protocol=laptop loss=ce", {"top1": 1}, optimizer__lr=0.01, name="rate")
    make_run(tmp_path, "protocol=laptop loss=ce", {"top1": 1}, name="z-copy")
    reasons = {run.name: why for run, why in report().in_no_table.items()}
    assert reasons.keys() == {"k", "rate", "z-copy"}
    assert "loss.k=3" in reasons["k"] and "optimizer.lr=0.01" in reasons["rate"] and "repeats" in reasons["z-copy"]


def test_a_run_that_an_edited_recipe_labelled_paper_is_not_full_size(tmp_path, report):
    make_seeds(tmp_path, "loss=ce", [1], optimizer__momentum=0.5, protocol="paper")
    assert {pivot.group.size for pivot in pivots(report(), "wswr_table1")} == {"custom"}


def test_a_users_task_or_an_algorithm_is_another_method_in_the_same_table(tmp_path, report, no_plots):
    make_seeds(tmp_path, "loss=ce", [11])
    make_seeds(tmp_path, "loss=ce", [20, 22], **{"task._target_": "mine.Own", "task.factor": 2})
    make_seeds(tmp_path, "loss=ce algorithm=coteaching", [30, 32])
    arguments = ["--rows", "method", "--columns", "metric", "--metric", "top1"]
    main([str(tmp_path), *arguments])
    means = pd.read_csv(tmp_path / "report" / "pivot.csv").set_index("row")["mean"].to_dict()
    assert means == {"ce": 11, "ce (task=mine.Own, task.factor=2)": 21, "ce + coteaching": 31}
    (pivot, *_) = (one for one in pivots(report(), "wswr_table1") if one.group.runs)
    assert cell(pivot, "0", "ce (task=mine.Own, task.factor=2)").text() == "21.0 ± 1.4 (n=2)"
    built = report()
    left = remainder_of(
        next(one for one in built.sections if one.experiment.name == "wswr_table1"), tmp_path, built.options
    )
    assert left.planned - left.missing == 1


def test_imagenets_table_has_the_scores_with_and_without_the_aspect_ratio(tmp_path, report):
    make_run(tmp_path, "dataset=imagenet loss=ce", {"top1": 70, "top5": 90, "aspect_top1": 71, "aspect_top5": 91})
    assert [cell(pivot, "1", "ce").mean for pivot in pivots(report(), "wswr_table4")] == [70, 90, 71, 91]
