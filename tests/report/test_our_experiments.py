"""The tables of the experiments that this repo adds to the papers'."""

import pytest

from seqdraw.report.build import Report
from tests.report.made_up import cell, make_run, make_seeds, pivots
from tests.running import planned


def test_the_baselines_of_the_sampled_loss_are_rows_beside_the_exact_loss(tmp_path, report):
    for overrides in ("loss=wswr noise=0.5", "loss=wswr_exact noise=0.5"):
        make_seeds(tmp_path, overrides, [40, 60, 80])
    make_seeds(tmp_path, "loss=wswr noise=0.5", [42, 62.01, 81.99], loss__baseline="unbiased")
    scores, differences = pivots(report(), "wswr_baselines")
    assert [*scores.rows] == ["wswr", "wswr (baseline=unbiased)", "wswr_exact"]
    assert scores.group.size == "full size"
    assert cell(differences, "wswr (baseline=unbiased)", "top-1").mean == pytest.approx(2)


def test_clean_labels_stand_beside_the_noisy_validation_of_other_levels(tmp_path, report):
    stopped = "loss=ce dataset.val_fraction=0.1 trainer.ema=0.99 trainer.patience=10 trainer.eval_every=1"
    make_seeds(tmp_path, stopped, [70, 72])
    for rate in (0.5, 1):
        make_seeds(tmp_path, f"{stopped} noise={rate} noise.validation=true", [40, 42])
    make_seeds(tmp_path, f"{stopped} noise=0.2", [50, 52])
    tables = [pivot.shown for pivot in pivots(report(), "early_stopping") if pivot.group.runs]
    filled = [[row for row, cells in rows.items() if cells[0].seeds] for rows in tables]
    assert sorted(filled) == [["0", "0.2"], ["0", "0.5", "1"]]


def test_the_probe_runs_as_written_and_only_where_the_others_share_its_features():
    def probes(*typed):
        configs = planned("experiment=noisy_labels", "seed=0", "algorithm=none", *typed)
        return [config for config in configs if config.optimizer["name"] == "ridge"]

    probe, on_human_labels = probes("protocol=laptop", "loss=ce")
    assert on_human_labels.noise.kind == "human"
    assert (probe.model["name"], probe.model["head_width"], probe.dataset.image_size) == ("resnet18", 0, 96)
    assert not probes("protocol=laptop", "loss=elr") and not probes("loss=ce")


def test_a_control_joins_only_the_runs_with_its_data(tmp_path):
    common = "protocol=laptop noise=0.5 dataset.val_fraction=0.1 noise.validation=true loss.k=5"
    for loss in ("ce", "svm"):
        make_run(tmp_path, f"{common} loss={loss}", {"top1": 40})
    probe = f"{common} recipe=probe model.head_width=0 model.head_components=0"
    make_run(tmp_path, probe, {"top1": 50})
    make_run(tmp_path, f"{probe} dataset.fraction=0.5", {"top1": 60})
    (section,) = (one for one in Report(tmp_path).sections if one.experiment.name == "noisy_labels")
    (group,) = (group for group in section.groups if group.runs)
    scores = {position[0]: [run.metrics["top1"] for run in runs] for position, runs in group.cells.items() if runs}
    assert scores == {"ce": [40], "svm": [40], "probe": [50]}
