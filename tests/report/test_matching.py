"""Which tables a run stands in."""

import pytest

from seqdraw.report.build import Report
from tests.report.made_up import cell, make_run, make_seeds, pivots
from tests.report.test_own_tables import experiment

SCORES = dict.fromkeys(("top1", "top5", "recall@1", "val_recall@1"), 1)
LAPTOP = "protocol=laptop noise=0.5"
# By a name for the run: its overrides, and the experiments whose tables it stands in when it is alone.
PLACES = {
    "plain": ("loss=ce noise=0.5", "wswr_table1 wswr_table2"),
    "another seed": ("loss=ce noise=0.3", "wswr_table1"),
    "a typed level": ("loss=ce noise=0.25", "wswr_table1"),
    "a typed loss": ("loss=gce noise=0.3", "wswr_table1"),
    "typed epochs": ("loss=ce noise=0.3 trainer.epochs=3", "wswr_table1"),
    "another table's method": ("loss=wswr noise=0.5 loss.m=10", "wswr_table2"),
    "another table's k": ("loss=ce noise=1 loss.k=50", "wswr_table3"),
    "another table's data": ("dataset=imagenet loss=ce", "wswr_table4"),
    "another table's decay": (f"{LAPTOP} loss=ce optimizer.weight_decay=0.006", "wswr_decay"),
    "a protocol's own decay": (f"{LAPTOP} loss=ce", "wswr_table1 wswr_table2"),
    "a validation split": ("loss=ce dataset.val_fraction=0.1", ""),
    "typed data": ("dataset=omniglot sampler=asr_reinforce", "asr_table3"),
    "a paper's data, typed": ("dataset=cars sampler.init=normal_high", "asr_table2"),
    "a long run": ("dataset=cub trainer.epochs=150", "asr_table4"),
    "smaller images": ("dataset=cars dataset.image_size=112 sampler=asr_frozen", "asr_table3"),
    "shared with our own": ("dataset=cars sampler=distance", "asr_table3"),
    "a seed for tuning": ("dataset=cars sampler=distance", "retrieval_tuning"),
}
SEEDS = {"another seed": 100, "a seed for tuning": 100}


def tables_with(report, run):
    return {one.experiment.name for one in report.sections if any(run in group.runs for group in one.groups)}


@pytest.fixture(scope="module")
def each_alone(tmp_path_factory):
    """A tag keeps each run from the others' tables."""
    folder = tmp_path_factory.mktemp("runs")
    for name, (overrides, _) in PLACES.items():
        make_run(folder, overrides, SCORES, name=name, tag=name, seed=SEEDS.get(name, 0))
    return Report(folder)


@pytest.mark.parametrize("name", PLACES)
def test_a_run_stands_in_the_tables_whose_grid_is_nearest(each_alone, name):
    (run,) = (run for run in each_alone.runs if run.name == name)
    assert tables_with(each_alone, run) == set(PLACES[name][1].split())


def test_a_typed_method_has_no_hole_where_another_grid_names_its_run(tmp_path, report):
    for rate in (0, 0.5):
        make_seeds(tmp_path, "loss=wswr", [rate], loss__m=10, noise__rate=rate)
    make_seeds(tmp_path, "loss=wswr noise=0.5", [9], loss__m=1)
    pivot = pivots(report(), "wswr_table1")[0]
    assert [cell(pivot, rate, "wswr (m=10)").values for rate in ("0", "0.5")] == [(0,), (0.5,)]
    assert "wswr (m=1)" not in pivot.columns


def test_a_users_table_takes_the_runs_of_its_grid_and_where_narrows_them(tmp_path, report):
    text = "grids: [{noise: 0.5, loss: [ce, svm]}]\ntable: {metrics: top1, where: {seed: [0, 1]}}"
    make_seeds(tmp_path, "loss=ce noise=0.5", [1, 2, 3])
    make_seeds(tmp_path, "loss=ce noise=0.5", [4], loss__name="mine")
    make_seeds(tmp_path, "loss=wswr noise=0.5", [5])
    make_seeds(tmp_path, "loss=svm noise=0.2", [6])
    (pivot,) = pivots(report(config_dirs=experiment(tmp_path, text)), "mine")
    assert {name: row[0].values for name, row in pivot.rows.items()} == {"ce": (1, 2), "svm": (), "mine": (4,)}


def test_what_we_add_to_a_papers_methods_joins_its_table_and_later_work_does_not(tmp_path, report):
    for overrides in ("sampler=semihard", "sampler=soft_hard", "loss=supcon"):
        make_seeds(tmp_path, f"dataset=cars dataset.image_size=112 {overrides}", [1])
    (pivot,) = (one for one in pivots(report(), "asr_table3") if one.group.runs)
    assert [*pivot.shown] == ["semihard + triplet", "soft_hard + triplet [ours]"]
