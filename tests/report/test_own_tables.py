"""A user's table, from the command line or from an experiment's file."""

import json

import pandas as pd
import pytest
from scipy.stats import ttest_rel

from seqdraw.cli.report import main
from tests.report.made_up import cell, make_run, make_seeds, pivots

pytestmark = pytest.mark.usefixtures("no_plots")
LOW, HIGH = [40, 60, 80], [43, 62, 84]
MINE = """\
grids:
  - {loss: [ce, mine], noise: [0, 0.5], seed: [0, 1, 2]}
table:
  title: Mine
  rows: noise
  columns: method
  metrics: top1
claims:
  - text: Mine wins
    compare: {method: mine, against: ce, metrics: top1}
"""


def pivot_of(out_dir, arguments):
    main([str(out_dir), *arguments.split()])
    return pd.read_csv(out_dir / "report" / "pivot.csv", dtype={"row": str, "column": str})


def experiment(tmp_path, text, figures=None):
    (folder := tmp_path / ".configs" / "experiment").mkdir(parents=True)
    (folder / "mine.yaml").write_text(text)
    if figures:
        (folder / "mine.csv").write_bytes(figures)
    return [folder.parent]


def test_any_settings_are_rows_and_columns_with_the_best_in_bold(tmp_path):
    for rate, scores in ((0.1, {"ce": LOW, "svm": HIGH}), (0.01, {"ce": [9], "svm": [3]})):
        for loss, own in scores.items():
            make_seeds(tmp_path, f"loss={loss}", own, optimizer__lr=rate)
    frame = pivot_of(tmp_path, "--rows optimizer.lr --columns loss.name --metric top5")
    expected = [["0.01", "ce", 9, "yes"], ["0.01", "svm", 3, "no"], ["0.1", "ce", 60, "no"], ["0.1", "svm", 63, "yes"]]
    assert frame[["row", "column", "mean", "best"]].to_numpy().tolist() == expected
    assert "| 0.01 | **9.0 (n=1)** | 3.0 (n=1) |" in (tmp_path / "report" / "pivot.md").read_text(encoding="utf-8")
    assert r"0.01 & \textbf{9.0 (n=1)} & 3.0 (n=1) \\" in (tmp_path / "report" / "pivot.tex").read_text()
    assert "<strong>9.0 (n=1)</strong>" in (tmp_path / "report" / "index.html").read_text(encoding="utf-8")


def test_intervals_against_a_baseline_are_scipys(tmp_path):
    make_seeds(tmp_path, "loss=ce", LOW, loss__k=3)
    make_seeds(tmp_path, "loss=svm", HIGH, loss__k=3)
    frame = pivot_of(tmp_path, "--rows loss --columns noise --metric top1 --baseline ce").dropna(subset="low")
    assert frame["row"].tolist() == ["svm"]
    assert frame[["mean", "low", "high"]].iloc[0].tolist() == pytest.approx(
        [3, *ttest_rel(HIGH, LOW).confidence_interval()]
    )


def test_a_baseline_may_be_a_number_on_either_axis(tmp_path):
    make_seeds(tmp_path, "loss=ce", LOW)
    make_seeds(tmp_path, "loss=ce", HIGH, optimizer__lr=0.01)
    frame = pivot_of(tmp_path, "--rows loss --columns optimizer.lr --metric top1 --baseline 0.1").dropna(subset="low")
    assert frame[["row", "column", "mean"]].to_numpy().tolist() == [["ce", "0.01", 3]]


def test_runs_that_differ_in_another_setting_are_not_pooled(tmp_path, capsys):
    make_seeds(tmp_path, "loss=ce", [1], trainer__batch_size=32)
    make_seeds(tmp_path, "loss=ce", [3], trainer__batch_size=64)
    make_seeds(tmp_path, "loss=svm", [5], trainer__batch_size=64)
    make_seeds(tmp_path, "loss=svm", [7], trainer__batch_size=64, loss__tau=2)
    frame = pivot_of(tmp_path, "--rows loss.name --columns noise.rate --metric top1")
    assert frame[["study", "row", "mean"]].to_numpy().tolist() == [
        ["cifar100, custom (batch size 64)", "ce", 3],
        ["cifar100, custom (batch size 64)", "svm", 5],
        ["cifar100, custom (batch size 64)", "svm (tau=2)", 7],
        ["cifar100, custom (batch size 32)", "ce", 1],
    ]
    assert "2 parts" in capsys.readouterr().out


def test_the_best_on_validation_is_shown_on_test(tmp_path):
    for loss, rate, validation, test in (
        ("ce", 0.1, 9, 1),
        ("ce", 0.01, 8, 99),
        ("svm", 0.1, 2, 98),
        ("svm", 0.01, 3, 4),
    ):
        make_run(
            tmp_path,
            f"loss={loss} dataset.val_fraction=0.1",
            {"top1": test, "val_top1": validation},
            optimizer__lr=rate,
        )
    frame = pivot_of(tmp_path, "--rows loss --metric top1 --select val_top1")
    assert frame[["row", "mean"]].to_numpy().tolist() == [["ce", 1], ["svm", 4]]
    assert "svm: the best of 2 settings has optimizer.lr=0.01" in (tmp_path / "report" / "pivot.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--rows optimiser.lr --metric top1", "Did you mean optimizer.lr?"),
        ("--rows loss --metric top_1", "Did you mean top1?"),
        ("--rows loss", "--metric"),
        ("--rows metric --metric top1", "need a setting"),
        ("--rows loss --columns loss.name --metric top1", "once"),
        ("--metric top1 --baseline svm", "Use one of: ce"),
        ("--metric top1 --select val_top1", "no metric val_top1"),
        ("--config-dir absent", "is not a folder"),
        ("--no-speeds", "--pack"),
    ],
)
def test_a_wrong_flag_is_refused_with_the_fix(tmp_path, capsys, arguments, message):
    make_seeds(tmp_path, "loss=ce", [1])
    with pytest.raises(SystemExit):
        main([str(tmp_path), *arguments.split()])
    assert message in (error := capsys.readouterr().err) and error.count("\n") == 1


@pytest.mark.parametrize("is_global", [False, True])
def test_one_file_adds_a_table_and_a_claim(tmp_path, report, is_global):
    nested = "# @package _global_\ntrainer: {epochs: 3}\nexperiment:\n  " + MINE.replace("\n", "\n  ")
    for rate in (0, 0.5):
        make_seeds(tmp_path, "loss=ce", LOW, noise__rate=rate)
        make_seeds(tmp_path, "loss=ce", HIGH, noise__rate=rate, loss__name="mine")
    built = report(config_dirs=experiment(tmp_path, nested if is_global else MINE))
    assert cell(pivots(built, "mine")[0], "0.5", "mine").values == tuple(HIGH)
    assert [one.words for one in built.verdicts if one.claim.text == "Mine wins"] == ["supported"]
    assert cell(pivots(built, "wswr_table1")[0], "0.5", "mine").values == tuple(HIGH)


@pytest.mark.parametrize(
    "figures",
    [
        b"method,noise,top1\nce,0.5,48.7\n",
        "\ufeffMethod; Noise; Top1\r\n;;\r\nce; 0,50; 48,7 %\r\n".encode(),
    ],
)
def test_printed_scores_lie_beside_the_file_however_they_were_saved(tmp_path, report, figures):
    make_seeds(tmp_path, "loss=ce noise=0.5", [50])
    (pivot,) = pivots(report(config_dirs=experiment(tmp_path, MINE, figures)), "mine")
    assert [cell(pivot, noise, "ce").paper_text for noise in ("0", "0.5")] == ["", "paper 48.7, this repo +1.3"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("table:", "tabel:", "no key tabel. Use one of: grids"),
        ("rows:", "row:", "no key table.row."),
        ("against:", "beats:", "no key claims.compare.beats."),
        ("  metrics: top1\n", "", "table.metrics is missing"),
        ("against: ce", "against: cee", "Did you mean ce?"),
        ("against: ce, ", "", "compares nothing"),
        ("metrics: top1}", "metrics: top1, above: high}", "Write a number"),
        ("metrics: top1}", "metrics: top1, statistic: dipp}", "Did you mean dip?"),
        ("title: Mine", "where: {optimizer.rl: 1}", "Did you mean optimizer.lr?"),
        ("title: Mine", "unless: {dataset: imagenet}", "match its grids. Remove it"),
        ("title: Mine", "file: ../up", "no plain name"),
        ("title: Mine", "file: runs", "another file"),
        ("title: Mine", "plot: {x: nois}", "no setting nois"),
        ("title: Mine", "title: [", "not valid YAML"),
        ("title: Mine", "title: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_wrong_file_is_refused_with_its_name_and_the_fix(tmp_path, capsys, old, new, message):
    make_seeds(tmp_path, "loss=ce", [1])
    with pytest.raises(SystemExit):
        main([str(tmp_path), "--config-dir", str(*experiment(tmp_path, MINE.replace(old, new)))])
    assert message in (error := capsys.readouterr().err) and "mine.yaml" in error and error.count("\n") == 1


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        (b"method,noise,top1\nce,0,high\n", "line 2"),
        (b"method,noise,top_1\nce,0,1\n", "mean top1"),
        (b"method,noise,top1\ncee,0,1\n", "mean ce"),
        (b"method,noise,top1\nce,50,1\n", "no noise.rate 50"),
        (b"method,noise,top1\nce,,1\n", "has no noise"),
        (b"method,top1\nce,1\n", "no column noise.rate"),
        (b"Table 1\nmethod,top1\n", "no header"),
    ],
)
def test_wrong_printed_scores_are_refused(tmp_path, capsys, figures, message):
    make_seeds(tmp_path, "loss=ce", [1])
    with pytest.raises(SystemExit):
        main([str(tmp_path), "--config-dir", str(*experiment(tmp_path, MINE, figures))])
    assert message in capsys.readouterr().err


def test_a_claim_may_compare_the_values_of_any_setting(tmp_path, report):
    text = "grids: [{optimizer.lr: [0.1, 0.01]}]\ntable: {rows: optimizer.lr, metrics: top1}\n"
    text += "claims: {text: Lower is better, compare: {method: 0.01, against: 0.1, metrics: top1, above: 0.25}}"
    make_seeds(tmp_path, "protocol=laptop", LOW)
    make_seeds(tmp_path, "protocol=laptop", HIGH, optimizer__lr=0.01)
    verdicts = report(config_dirs=experiment(tmp_path, text)).sections[0].verdicts
    assert [one.words for one in verdicts] == ["not enough evidence", "agrees at this size"]


def test_where_keeps_only_the_named_runs(tmp_path, capsys):
    for epochs in (3, 4, 5):
        make_seeds(tmp_path, "loss=ce", [epochs], trainer__epochs=epochs, noise__rate=0.5)
    make_seeds(tmp_path, "loss=ce", [9], trainer__epochs=3)
    frame = pivot_of(tmp_path, "--rows trainer.epochs --metric top1 --where trainer.epochs=3,5 --where noise=0.5")
    assert frame["mean"].tolist() == [3, 5]
    for condition, message in (("trainer.epoch=3", "Did you mean trainer.epochs"), ("loss=svm", "None of the 4 runs")):
        with pytest.raises(SystemExit):
            main([str(tmp_path), "--where", condition])
        assert message in capsys.readouterr().err


def test_the_lowest_is_bold_and_selected_where_lower_is_better(tmp_path):
    for loss, rate, score in (("ce", 0.1, 1.0), ("ce", 0.2, 3.0), ("svm", 0.1, 2.0)):
        folder = make_run(tmp_path, f"loss={loss}", {"nll": score, "val_nll": score}, optimizer__lr=rate)
        result = json.loads((folder / "result.json").read_text()) | {"lower_is_better": ["nll", "val_nll"]}
        (folder / "result.json").write_text(json.dumps(result))
    frame = pivot_of(tmp_path, "--rows loss --metric nll --select val_nll")
    assert frame[["row", "mean", "best"]].to_numpy().tolist() == [["ce", 1, "yes"], ["svm", 2, "no"]]


def test_early_stopped_runs_with_other_intervals_stand_apart_and_say_when_they_were_scored(tmp_path):
    for interval, seed in ((1, 0), (5, 1)):
        make_run(tmp_path, "loss=ce", {"top1": interval}, seed=seed, trainer__patience=3, trainer__eval_every=interval)
    frame = pivot_of(tmp_path, "--rows loss --metric top1")
    assert sorted(frame["mean"]) == [1, 5] and frame["quantity"].str.endswith("best on validation").all()


def test_an_experiment_may_build_on_another_and_have_a_block_for_its_own_protocol(tmp_path, report):
    (folder,) = experiment(tmp_path, MINE)
    (folder / "experiment" / "more.yaml").write_text(
        "defaults: [mine, _self_]\ntable: {title: More}\ntiny: {seed: 0}\n"
    )
    (folder / "experiment" / "broken.yaml").write_text("defaults:\n  - override /hydra/sweeper: absent\n")
    (folder / "protocol").mkdir()
    (folder / "protocol" / "tiny.yaml").write_text("# @package _global_\nprotocol: tiny\ntrainer: {epochs: 1}\n")
    make_seeds(tmp_path, "loss=ce", LOW)
    (pivot,) = pivots(report(config_dirs=[folder]), "more")
    assert cell(pivot, "0", "ce").mean == 60 and cell(pivot, "0.5", "mine").is_missing


def test_trials_are_ranked_by_their_mean_over_metrics_and_levels(tmp_path, report):
    text = "table: {columns: [metric, noise], metrics: [val_top1, val_top5], method_keys: optimizer.lr, ranked: true}"
    trials = {(0.1, 2): [(90, 90), (0, 10)], (0.3, 2): [(50, 60), (40, 50)], (0.3, 4): [(99, 99)]}
    for (rate, temperature), scores in trials.items():
        for level, (top1, top5) in enumerate(scores):
            metrics = {"val_top1": top1, "val_top5": top5, "top1": 100 - top1}
            changes = {"optimizer__lr": rate, "loss__temperature": temperature, "noise__rate": level}
            make_run(tmp_path, "loss=ce dataset.val_fraction=0.1", metrics, **changes)
    (pivot,) = pivots(report(config_dirs=experiment(tmp_path, text)), "mine")
    assert [(name, row[-1].text()) for name, row in pivot.rows.items()] == [
        ("ce (temperature=2, optimizer.lr=0.3)", "50.00"),
        ("ce (temperature=2, optimizer.lr=0.1)", "47.50"),
        ("ce (temperature=4, optimizer.lr=0.3)", "missing"),
    ]
