"""Smaller runs are checked against the printed table, and their verdicts say how that went."""

import pandas as pd
import pytest
from scipy.stats import spearmanr

from seqdraw.papers.recipes import FOLDER
from seqdraw.report.build import write_report
from tests.report.made_up import make_seeds

PRINTED = pd.read_csv(FOLDER / "wswr" / "wswr_table1.csv").query("`noise.rate` == 0.5").set_index("method")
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
    assert f"{rows['spearman'].mean():.2f}" in verdict.caveat and ("unreliable" not in verdict.caveat) == is_reliable
    for name in ("claims.md", "index.html"):
        assert verdict.caveat in (tmp_path / "report" / name).read_text(encoding="utf-8")
