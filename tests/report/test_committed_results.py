"""The runs in results/ open, and what the repo says about them is true."""

import json
import re
from collections import defaultdict
from itertools import permutations
from statistics import fmean, stdev

import pytest
from omegaconf import OmegaConf

from seqdraw.report.build import build_report
from seqdraw.report.methods import PUBLISHED
from seqdraw.report.statistics import paired_difference
from tests.running import ROOT


@pytest.fixture(scope="module")
def built():
    return build_report(ROOT / "results")


def scores_by_seed(runs):
    """For each metric and each recipe, its score in each seed."""
    scores = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        recipe = json.dumps({**run.settings, "seed": None}, sort_keys=True)
        for metric, score in run.metrics.items():
            scores[metric][recipe][run.seed] = score
    return scores


def test_they_all_open(built):
    assert len(built.runs) == len(list(ROOT.glob("results/*/run.json"))) > 0 and not built.skipped
    assert built.plots["wswr_table1"]


def test_the_shipped_mixture_is_the_best_on_validation(built):
    compared = [run for run in built.runs if run.settings["dataset.val_fraction"] and run.settings.get("loss.p_k")]
    best = max(compared, key=lambda run: run.metrics["val_top1"] + run.metrics["val_top5"])
    shipped = OmegaConf.load(ROOT / "configs/loss/wswr_mixed.yaml")
    assert len(compared) >= 3 and best.settings["loss.p_k"] == shipped.p_k == PUBLISHED["wswr_mixed"]["p_k"]


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_every_spread_and_interval_on_a_page_comes_from_them(built, page):
    measured = set()
    for recipes in scores_by_seed(built.runs).values():
        repeated = [seeds for seeds in recipes.values() if len(seeds) > 1]
        measured |= {f"{fmean(seeds.values()):.1f} ± {stdev(seeds.values()):.1f}" for seeds in repeated}
        differences = [paired_difference(*pair) for pair in permutations(repeated, 2)]
        measured |= {f"{d.mean:+.2f} [{d.low:+.2f}, {d.high:+.2f}]" for d in differences if d.seeds > 1}
    text = (ROOT / page).read_text(encoding="utf-8")
    quoted = set(re.findall(r"[\d.]+ ± [\d.]*\d|[-+][\d.]+ \[[-+][\d.]+, [-+][\d.]+\]", text))
    assert quoted and quoted - measured == set()
