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
# Overrides, one that narrows the table for the default suite, and the cells that each then fills.
EXPERIMENTS = {
    "wswr_table1": (CIFAR, "noise=0.3", 2 * 77, 2 * 7),
    "wswr_table2": (CIFAR, "loss=ce,wswr", 4 * 11, 4 * 6),
    "wswr_table3": (CIFAR, "loss=ce,wswr", 4 * 7, 4 * 2),
    "wswr_table4": ([], "loss=ce", 2 * 25, 2 * 5),
    "asr_table2": (RETRIEVAL, "sampler.init=normal_low,normal_high", 7 * 6, 7 * 2),
    # Four scores on CUB and Cars, and five on SOP.
    "asr_table3": (RETRIEVAL, "sampler=distance loss=triplet", 13 * 7, 13),
    "asr_table4": (RETRIEVAL, "", 6, 6),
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
    "whole", [pytest.param(False, marks=pytest.mark.integration), pytest.param(True, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_an_experiment_fills_its_table(tmp_path, data_dir, experiment, whole, monkeypatch):
    overrides, narrowing, all_cells, fewer_cells = EXPERIMENTS[experiment]
    overrides = [*SMALL, *overrides, *([] if whole else narrowing.split()), f"data_dir={data_dir}", "trainer.workers=0"]
    if not whole and experiment == "asr_table3":
        overrides.remove("sampler.interval=2")
    assert train(tmp_path, f"experiment={experiment}", *overrides) == 0
    drawn = build.draw_pictures  # Only this table's, since plots are slow.
    monkeypatch.setattr(build, "draw_pictures", lambda one: drawn(one) if one.experiment.name == experiment else [])
    main([str(tmp_path)])
    with (tmp_path / "report" / f"{experiment}.csv").open(newline="", encoding="utf-8") as file:
        filled = [row for row in csv.DictReader(file) if row["mean"] and "dip" not in row["quantity"]]
    assert len(filled) == (all_cells if whole else fewer_cells)
    assert {row["size"] for row in filled} == {"synthetic" if "dataset=demo" in overrides else "reduced"}
    assert not any(row["difference"] for row in filled)
    has_plot = experiment not in ("wswr_table3", "asr_table3")
    assert (tmp_path / "report" / f"{experiment}-1.png").exists() == has_plot
