"""Smaller runs are checked against the printed table, and their verdicts say how that went."""

import pandas as pd
import pytest
from scipy.stats import spearmanr

from seqdraw.papers.recipes import FOLDER
from seqdraw.report.build import write_report
from tests.report.made_up import cell, make_run, make_seeds, pivots

TABLE = pd.read_csv(FOLDER / "wswr" / "wswr_table1.csv")
PRINTED = TABLE.query("`noise.rate` == 0.5").set_index("method")
BASELINES = ["ce", "svm", "bitonic", "neuralsort", "softsort"]


@pytest.mark.parametrize(("sign", "is_reliable"), [(1, True), (-1, False)])
def test_the_correlation_is_scipys_and_stands_beside_each_verdict(tmp_path, report, no_plots, sign, is_reliable):
    scores = {loss: 50 + sign * (PRINTED["top1"][loss] + 3 * PRINTED["top5"][loss]) / 10 for loss in BASELINES}
    scores["wswr"] = 99
    for loss, score in scores.items():
        make_seeds(tmp_path, f"protocol=laptop loss={loss}", [score, score + 0.1], noise__rate=0.5)
    write_report(built := report(), tmp_path / "report")
    rows = pd.read_csv(tmp_path / "report" / "agreement.csv").query("table == 'wswr_table1'")
    assert rows[["size", "level", "metric"]].to_numpy().tolist() == [
        ["laptop", "noise 0.5", one] for one in ("top1", "top5")
    ]
    for row in rows.itertuples():
        for found, losses in ((row.spearman, list(scores)), (row.spearman_of_baselines, BASELINES)):
            expected = spearmanr([scores[loss] for loss in losses], PRINTED[row.metric][losses]).statistic
            assert found == pytest.approx(expected, abs=1e-5)

    (verdict,) = (one for one in built.verdicts if one.size == "laptop" and "best top-5" in one.claim.text)
    assert f"{rows['spearman'].mean():.2f}" in verdict.caveat and ("misleading" not in verdict.caveat) == is_reliable
    assert verdict.words == ("agrees where run" if is_reliable else "not tested")
    for name in ("claims.md", "index.html"):
        assert verdict.caveat in (tmp_path / "report" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("signs", "wswr", "words"),
    [
        ((1, 1, 1, 1), (99, 99, 99, 99), "agrees where run"),
        ((1, 1, 1, 1), (99, 99, 99, 1), "disagrees at this size"),
        ((1, 1, 1, -1), (99, 99, 99, 1), "not enough evidence"),
        ((1, 1, 1, -1), (99, 99, 99, 99), "not enough evidence"),
        ((1, 1, 1, -1), (1, 99, 99, 99), "disagrees at this size"),
    ],
)
def test_a_level_whose_baselines_rank_unlike_the_papers_is_not_tested(tmp_path, report, signs, wswr, words):
    """At each of four levels the baselines have the paper's top-5 order or its reverse, and top-1 agrees."""
    for rate, sign, own in zip((0.5, 0.6, 0.7, 0.8), signs, wswr, strict=True):
        printed = TABLE[TABLE["noise.rate"] == rate].set_index("method")
        scores = {loss: (printed["top1"][loss], 50 + sign * printed["top5"][loss] / 10) for loss in BASELINES[:3]}
        for loss, (top1, top5) in (scores | {"wswr": (own, own)}).items():
            for seed in (0, 1):
                metrics = {"top1": top1, "top5": top5 + seed}
                make_run(tmp_path, f"protocol=laptop loss={loss}", metrics, noise__rate=rate, seed=seed)
    built = report()
    (verdict,) = (one for one in built.verdicts if one.size == "laptop" and "best top-5" in one.claim.text)
    untested = [one.text.partition(",")[0] for one in verdict.ran if one.result == "not tested"]
    assert (verdict.words, untested) == (words, ["noise 0.8"] * 3 if -1 in signs else [])
    assert cell(pivots(built, "wswr_table1")[1], "0.8", "wswr").mean == wswr[-1] + 0.5


def test_a_claims_own_outcome_never_makes_its_runs_misleading(tmp_path, report):
    for sampler, score in (("asr_ppo", 10), ("semihard", 20), ("distance", 30)):  # the reverse of the paper's order
        make_seeds(tmp_path, f"dataset=cars dataset.image_size=112 sampler={sampler}", [score, score + 1])
    (verdict,) = (one for one in report().verdicts if one.ran and "heuristics" in one.claim.text)
    assert verdict.words == "disagrees at this size"
