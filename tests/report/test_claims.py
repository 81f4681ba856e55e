import pytest
from scipy.stats import ttest_rel

from seqdraw.report.statistics import early_dip
from tests.report.made_up import cell, make_run, make_seeds, pivots

YES, NO, OPEN = "supported", "contradicted", "not enough evidence"
AGREES, DISAGREES = "agrees at this size", "disagrees at this size"
BASELINES = ("ce", "svm", "bitonic", "neuralsort", "softsort")
# Seeds differ by far more than the methods do, so only pairing can tell them apart.
BASE, AHEAD, BEHIND, UNCLEAR = [40, 60, 80], [42, 62.1, 81.9], [38, 58.1, 77.9], [43, 59, 82]


def verdicts(report, words):
    return [(verdict.size, verdict.words) for verdict in report().verdicts if words in verdict.claim.text]


@pytest.mark.parametrize(
    ("at_one_level", "verdict"), [(AHEAD, YES), (BEHIND, NO), (UNCLEAR, OPEN), (AHEAD[:1], OPEN), ([], OPEN)]
)
def test_every_level_needs_every_comparison(tmp_path, report, at_one_level, verdict):
    for level in range(11):
        make_seeds(tmp_path, "loss=wswr", at_one_level if level == 7 else AHEAD, noise__rate=level / 10)
        for loss in BASELINES:
            make_seeds(tmp_path, f"loss={loss}", BASE, noise__rate=level / 10)
    assert verdicts(report, "best top-5 at every noise level") == [("full size", verdict)]


@pytest.mark.parametrize(
    ("lead", "verdict"),
    [([-0.3, -0.31, -0.29], AGREES), ([-0.7, -0.71, -0.69], DISAGREES), ([-0.3, 0, -0.6], OPEN), ([9], OPEN)],
)
def test_at_least_as_good_has_a_margin_and_smaller_runs_decide_nothing_at_full_size(tmp_path, report, lead, verdict):
    make_seeds(tmp_path, "protocol=laptop loss=wswr", BASE)
    make_seeds(
        tmp_path, "protocol=laptop loss=wswr_exact", [base + more for base, more in zip(BASE, lead, strict=False)]
    )
    assert verdicts(report, "exact loss") == [("full size", OPEN), ("laptop", verdict)]


@pytest.mark.parametrize(("scores", "verdict"), [(AHEAD, YES), (BEHIND, NO)])
def test_more_trajectories(tmp_path, report, scores, verdict):
    for m, own in ((1, BASE), (100, UNCLEAR), (1000, scores), (10_000, [0])):
        make_seeds(tmp_path, "loss=wswr noise=0.5", own, loss__m=m)
    assert verdicts(report, "trajectories") == [("full size", verdict)]


@pytest.mark.parametrize(("last_seed", "verdict"), [(81.9, YES), ("diverged", NO)])
def test_stability_at_50(tmp_path, report, last_seed, verdict):
    make_seeds(tmp_path, "loss=wswr noise=1 loss.k=50", [*AHEAD[:2], last_seed])
    for loss in BASELINES:
        make_seeds(tmp_path, f"loss={loss} noise=1 loss.k=50", ["diverged"] * 3 if loss == "svm" else BASE)
    assert verdicts(report, "k = 50") == [("full size", verdict)]


@pytest.mark.parametrize(("seeds", "verdict"), [(1, OPEN), (3, YES)])
def test_small_subsets_need_more_than_the_papers_one_seed(tmp_path, report, seeds, verdict):
    for fraction in (0.05, 0.1, 0.25, 1):
        for loss, scores in (("ce", BASE), ("svm", BASE), ("wswr loss.m=1000", BEHIND if fraction == 1 else AHEAD)):
            make_seeds(tmp_path, f"dataset=imagenet loss={loss}", scores[:seeds], dataset__fraction=fraction)
    assert verdicts(report, "ImageNet") == [("full size", verdict)]


def test_asr_must_win_on_all_three_data_sets(tmp_path, report):
    for dataset, heuristics, controls in (("cub", OPEN, OPEN), ("cars", OPEN, OPEN), ("sop", YES, NO)):
        scores = {"asr_ppo": AHEAD, "semihard": BASE, "distance": BASE, "asr_frozen": BASE}
        scores["asr_random"] = [44, 64, 84] if dataset == "sop" else BASE
        for sampler, own in scores.items():
            make_seeds(tmp_path, f"dataset={dataset} sampler={sampler}", own)
        assert verdicts(report, "heuristics") == [("full size", heuristics)]
        assert verdicts(report, "controls") == [("full size", controls)]


@pytest.mark.parametrize(("epoch", "depth", "verdict"), [(15, 5, YES), (15, 0, NO), (33, 5, NO), (15, 1.5, OPEN)])
def test_the_gravity_well_is_a_dip_near_epoch_15_that_the_default_lacks(tmp_path, report, epoch, depth, verdict):
    metrics = ("recall@1", "recall@2", "recall@4", "recall@8", "nmi")
    for seed in range(3):
        for init, own in (("normal_low", 0), ("normal_high", depth * (0.8 + seed / 5))):
            history = [{"epoch": at} | dict.fromkeys(metrics, 50 - own * (at == epoch)) for at in range(41)]
            make_run(tmp_path, f"dataset=cub sampler.init={init}", {"recall@1": 50}, history=history, seed=seed)
    assert verdicts(report, "gravity well") == [("full size", verdict)]


def test_a_run_scored_only_at_its_ends_does_not_dilute_the_dip(tmp_path, report):
    for seed, curve in enumerate([{0: 50, 15: 44, 40: 60}, {0: 50, 40: 60}]):
        history = [{"epoch": epoch, "recall@1": score} for epoch, score in curve.items()]
        make_run(tmp_path, "dataset=cub sampler.init=normal_high", {"recall@1": 60}, history=history, seed=seed)
    (dips,) = (one for one in pivots(report(), "asr_table2") if "deepest dip" in one.caption)
    found = cell(dips, "normal_high", "R@1")
    assert found.values == (6,) and found.left_out["with no curve"] == 1


def test_a_curve_with_no_dip_is_told_from_a_run_with_no_curve(tmp_path, report):
    for seed, curve in enumerate([{0: 50, 15: 44, 40: 60}, {0: 50, 15: 55, 40: 60}, {15: 50, 40: 60}]):
        history = [{"epoch": epoch, "recall@1": score} for epoch, score in curve.items()]
        make_run(tmp_path, "dataset=cub sampler.init=normal_high", {"recall@1": 60}, history=history, seed=seed)
    cells = {one.caption: cell(one, "normal_high", "R@1") for one in pivots(report(), "asr_table2")}
    epochs = cells["Epoch of that dip"]
    assert epochs.values == (15,) and epochs.left_out == {"with no dip": 1, "with no curve": 1}
    assert early_dip({15: 50, 40: 60}) is None


def test_smaller_protocols_stand_side_by_side_each_with_its_interval(tmp_path, report):
    for protocol, own in (("custom", BEHIND), ("laptop", AHEAD)):
        for m, scores in ((1, BASE), (1000, own)):
            changes = {"protocol": protocol, "model__frozen": protocol == "laptop", "loss__m": m}
            make_seeds(tmp_path, "protocol=laptop loss=wswr noise=0.5", scores, **changes)
    assert verdicts(report, "trajectories") == [("full size", OPEN), ("laptop", AGREES), ("custom", DISAGREES)]
    low, high = ttest_rel(AHEAD, BASE).confidence_interval()
    (found,) = (one.weakest for one in report().verdicts if one.words == AGREES)
    assert found == f"top-1, wswr (m=1000) minus wswr (m=1): +2.00 [{low:+.2f}, {high:+.2f}] (n=3)"


def test_a_part_of_the_comparisons_agrees_only_where_run(tmp_path, report):
    for overrides in ("", "protocol=laptop"):
        make_seeds(tmp_path, f"{overrides} loss=wswr", AHEAD)
        make_seeds(tmp_path, f"{overrides} loss=ce", BASE)
    assert verdicts(report, "best top-5") == [("full size", OPEN), ("laptop", "agrees where run")]
