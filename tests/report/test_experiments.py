"""Each experiment, trained at a tiny size, through to the report."""

import csv

import pytest

from seqdraw.cli.report import main
from seqdraw.report import build
from tests.data.trees import class_tree, cub_tree, imagenet_tree, sop_tree
from tests.running import train

SMALL = ["protocol=reduced", "seed=0", "model=small_cnn", "model.width=2", "dataset.image_size=8", "trainer.epochs=1"]
CIFAR = ["dataset=demo", "dataset.fraction=0.04"]
RETRIEVAL = ["trainer.batch_size=8", "sampler.interval=2"]
# Overrides, and the cells that the whole experiment fills.
EXPERIMENTS = {
    "wswr_table1": (CIFAR, 2 * 77),
    "wswr_table2": (CIFAR, 4 * 11),
    "wswr_table3": (CIFAR, 4 * 7),
    "wswr_table4": ([], 4 * 25),
    "asr_table2": (RETRIEVAL, 7 * 12),
    # Four scores on CUB and Cars, and five on SOP.
    "asr_table3": (RETRIEVAL, 13 * 8),
    "asr_table4": (RETRIEVAL, 6),
}
# What CI trains: overrides that narrow the table, and the cells that it then fills.
ONE_FOR_EACH_TASK = {
    "wswr_table1": ("noise=0.3", 2 * 7),
    "asr_table2": ("sampler=asr_ppo sampler.init=normal_low,normal_high", 7 * 2),
}


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    imagenet_tree(root / "imagenet", per_class=20)
    cub_tree(root / "CUB_200_2011", per_class=8)
    class_tree(root / "cars" / "images", [f"Make {model} 2012" for model in "abcdefgh"])
    sop_tree(root / "Stanford_Online_Products")
    return root


@pytest.mark.parametrize(
    ("experiment", "whole"),
    [
        *(pytest.param(name, False, marks=pytest.mark.integration) for name in ONE_FOR_EACH_TASK),
        *(pytest.param(name, True, marks=pytest.mark.slow) for name in EXPERIMENTS),
    ],
)
def test_an_experiment_fills_its_table(tmp_path, data_dir, experiment, whole, monkeypatch):
    overrides, all_cells = EXPERIMENTS[experiment]
    narrowing, cells = ("", all_cells) if whole else ONE_FOR_EACH_TASK[experiment]
    overrides = [*SMALL, *overrides, *narrowing.split(), f"data_dir={data_dir}", "trainer.workers=0"]
    assert train(tmp_path, f"experiment={experiment}", *overrides) == 0
    drawn = build.draw_pictures  # Only this table's, since plots are slow.
    monkeypatch.setattr(build, "draw_pictures", lambda one: drawn(one) if one.experiment.name == experiment else [])
    main([str(tmp_path)])
    with (tmp_path / "report" / f"{experiment}.csv").open(newline="", encoding="utf-8") as file:
        filled = [row for row in csv.DictReader(file) if row["mean"] and "dip" not in row["quantity"]]
    assert len(filled) == cells
    assert {row["size"] for row in filled} == {"synthetic" if "dataset=demo" in overrides else "reduced"}
    assert not any(row["difference"] for row in filled)
    assert (tmp_path / "report" / f"{experiment}-1.png").exists()
