"""The runs in results/ open, and what the repo says about them is true."""

import re
from collections import defaultdict
from itertools import permutations
from statistics import fmean, stdev

import pytest

from scripts.refresh_docs import BLOCK, refresh
from seqdraw.errors import UserError
from seqdraw.papers.printed import printed_scores
from seqdraw.report.agreement import spearman
from seqdraw.report.build import Report, draw_pictures
from seqdraw.report.groups import trial_of
from seqdraw.report.paired import paired_difference
from seqdraw.runs.name import settings
from tests.report.made_up import cell, make_seeds, pivots
from tests.running import ROOT, planned

pytestmark = pytest.mark.integration

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_they_all_open(built):
    lines = sum(len(path.read_text(encoding="utf-8").splitlines()) for path in ROOT.glob("results/*.jsonl"))
    assert len({run.name for run in built.runs}) == lines >= 123 and not built.skipped
    assert draw_pictures(next(one for one in built.sections if one.experiment.name == "wswr_table1"))


@pytest.mark.slow
def test_the_laptop_protocol_is_the_set_up_that_agrees_best_with_the_paper(built):
    keys = ("model.head_width", "trainer.epochs", "optimizer.weight_decay")
    printed = {
        (one.settings["noise.rate"], one.settings["method"], one.metric): one.value
        for one in printed_scores(ROOT / "configs/experiment/wswr_table1.yaml")
    }
    pairs = defaultdict(lambda: defaultdict(list))  # by set-up, then by noise and metric
    for run in built.runs:
        if run.protocol == "laptop" and run.settings["seed"] == 100:
            set_up, rate = tuple(run.settings[key] for key in keys), run.settings["noise.rate"]
            for metric in ("top1", "top5"):
                papers = printed[rate, run.settings["loss.name"], metric]
                pairs[set_up][rate, metric].append((run.metrics[f"val_{metric}"], papers))
    means = {set_up: fmean(map(spearman, rankings.values())) for set_up, rankings in pairs.items()}
    (config,) = planned("protocol=laptop", "loss=ce")
    assert max(means, key=means.get) == tuple(settings(config)[key] for key in keys)
    assert sorted(means.values()) == pytest.approx([0.4, 0.55, 0.6, 0.8])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_marked_block_is_what_the_runs_give(built, page):
    assert not refresh(built, page, write=False), "Run python scripts/refresh_docs.py."


def test_every_loose_spread_and_interval_on_the_pages_comes_from_them(built):
    text = "\n".join((ROOT / page).read_text(encoding="utf-8") for page in ("README.md", "docs/results.md"))
    figures = r"[\d.]+ ± [\d.]*\d|[-+][\d.]+ \[[-+][\d.]+, [-+][\d.]+\]"
    quoted = set(re.findall(figures, " ".join(BLOCK.sub("", text).split())))
    means = {figure.split()[0] for figure in quoted}
    scores = defaultdict(lambda: defaultdict(dict))  # by metric and problem, recipe and seed
    for run in built.runs:
        problem, recipe = (run.protocol, run.settings["dataset.name"], run.settings["noise.rate"]), trial_of(run)
        for metric, score in run.metrics.items():
            scores[metric, problem][recipe][run.settings["seed"]] = score
    measured = {one.found.partition(" (")[0] for verdict in built.verdicts for one in verdict.ran}
    for recipes in scores.values():
        repeated = [seeds for seeds in recipes.values() if len(seeds) > 1]
        measured |= {f"{fmean(seeds.values()):.1f} ± {stdev(seeds.values()):.1f}" for seeds in repeated}
        for first, second in permutations(repeated, 2):
            if f"{fmean([first[seed] - second[seed] for seed in first if seed in second] or [0]):+.2f}" in means:
                measured.add(str(paired_difference(first, second)))
    assert quoted - measured == set()


def test_the_findings_that_stand_in_sentences_come_from_them(built):
    text = " ".join((ROOT / "docs/results.md").read_text(encoding="utf-8").split())

    def mean(table, runs, row, column, metric=""):
        found = [one for one in pivots(built, table) if one.group.title == runs and metric in one.caption]
        return cell(found[0], row, column).mean

    leads = [
        mean("wswr_decay", "cifar100, laptop", decay, "svm", "Top-1")
        - mean("wswr_decay", "cifar100, laptop", decay, "wswr", "Top-1")
        for decay in ("0.0001", "0.0015")
    ]
    assert (
        f"leads WSWR by {leads[0]:.1f} points of top-1, and at the protocol's own it trails by {-leads[1]:.1f}" in text
    )
    wswr, exact = (mean("wswr_baselines", "cifar100, laptop (k 50)", row, "top-5") for row in ("wswr", "wswr_exact"))
    assert f"leads the exact loss by {wswr - exact:.1f} points" in text
    for sampler in ("asr_ppo", "asr_pads", "semihard"):
        assert f"`{sampler}` {mean('asr_table3', 'cars, features', f'{sampler} + triplet', 'R@1'):.1f}" in text
    asr, pads, distance, semihard = (
        mean("asr_table3", "cars, custom", f"{one} + triplet", "R@1")
        for one in ("asr_ppo", "asr_pads", "distance", "semihard")
    )
    assert f"The two readings of ASR end {abs(asr - pads):.1f} points apart" in text
    assert f"It is {asr - semihard:.1f} ahead of `semihard`" in text
    assert f"ASR ends {distance - asr:.1f} points behind `distance`" in text
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert f"Recall@1 is {asr:.1f} for ASR, and {distance:.1f} and {semihard:.1f} for the baselines" in readme
    (verdict,) = (one for one in built.verdicts if one.size == "laptop" and "best top-5" in one.claim.text)
    untested = {one.text.partition(",")[0] for one in verdict.ran if one.result == "not tested"}
    assert untested == {"noise 0.1", "noise 0.8", "noise 0.9"} and "Noise 0.1, 0.8 and 0.9 are not tested" in text
    assert f"a correlation of {verdict.reliability.of_baselines:.2f} with the paper's Table 1" in text
    assert {one.words for one in built.verdicts if one.scope == "cars, features"} == {"not tested"}


def test_what_the_pages_say_of_the_control_on_the_papers_network_comes_from_its_curve(built):
    curves = {
        run.settings["sampler.name"]: run.curve("recall@1")
        for run in built.runs
        if run.name.startswith("cars-resnet50-")
    }
    control = curves["asr_frozen"]
    text = " ".join((ROOT / "docs/results.md").read_text(encoding="utf-8").split())
    for policy in (curves["asr_ppo"], curves["asr_pads"]):
        assert 0 < policy[40] - control[40] < 0.5
        assert all(control[epoch] > policy[epoch] for epoch in (10, 20, 30))
        assert f"moves the score before training by {abs(control[0] - policy[0]):.1f}" in text
    assert f"switched off, ASR scores {control[40]:.1f}" in (ROOT / "README.md").read_text(encoding="utf-8")


def test_runs_beside_a_printed_table_are_told_that_two_baselines_cannot_check_them(built):
    (verdict,) = (one for one in built.verdicts if one.scope == "cars, custom" and "both heuristics" in one.claim.text)
    assert verdict.caveat.startswith("too few baselines")


@pytest.fixture
def page(tmp_path):
    for loss, scores in (("ce", [10, 20, 30]), ("svm", [12, 23, 34]), ("wswr", [5, 6])):
        for rate in (0, 0.5):
            make_seeds(tmp_path, f"protocol=laptop loss={loss}", [one + rate * 2 for one in scores], noise__rate=rate)
    return tmp_path / "page.md"


def filled(page, marker):
    page.write_text(f"Before.\n<!-- results: {marker} -->\n<!-- end -->\nAfter.\n")
    assert refresh(Report(page.parent), page)
    return page.read_text(encoding="utf-8").splitlines()[2:-2]


def test_a_block_holds_a_compact_table_and_a_swapped_pair_of_rows_fails(page):
    marker = "table: wswr_table1, size: laptop, rows: method, columns: [metric, noise], where: {noise: [0, 0.5]}"
    lines = filled(page, f"{marker}, metrics: top1, methods: [svm, ce, wswr]")
    assert lines == [
        "| method (n=3) | top-1, noise 0 | top-1, noise 0.5 |",
        "|---|---|---|",
        "| svm | **23.0 ± 11.0** | **24.0 ± 11.0** |",
        "| ce | 20.0 ± 10.0 | 21.0 ± 10.0 |",
        "| wswr | 5.5 ± 0.7 (n=2) | 6.5 ± 0.7 (n=2) |",
    ]
    report, text = Report(page.parent), page.read_text(encoding="utf-8")
    assert not refresh(report, page, write=False)
    swapped_names = text.replace("| svm", "| _").replace("| ce", "| svm").replace("| _", "| ce")
    for swapped in (swapped_names, text.replace(f"{lines[2]}\n{lines[3]}", f"{lines[3]}\n{lines[2]}")):
        page.write_text(swapped, encoding="utf-8")
        assert refresh(report, page, write=False) and page.read_text(encoding="utf-8") == swapped


def test_a_block_holds_differences_or_verdicts(page):
    marker = "table: wswr_table1, size: laptop, rows: method, columns: metric, where: {noise: 0}"
    assert filled(page, f"{marker}, metrics: top5, methods: svm, baseline: ce")[-1] == "| svm | +3.00 [+0.52, +5.48] |"
    header, _, row = filled(page, "claims: best top-5, size: [full size, laptop]")
    assert header == "| claim | full size | laptop |" and "| not run | **not enough evidence**; noise 0, top-5" in row


def test_a_plot_goes_out_of_date_with_its_runs(page):
    (line,) = filled(page, "table: wswr_table1, size: laptop, methods: [ce, svm], plot: noise.png")
    assert line.endswith("](noise.png)") and not refresh(Report(page.parent), page, write=False)
    make_seeds(page.parent, "protocol=laptop loss=ce", [1], noise__rate=1)
    assert refresh(Report(page.parent), page, write=False)


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("table: wswr_table1, size: features", "0 tables match"),
        ("table: wswr_table1, size: laptop, methods: svn", "Use one of"),
        ("table: wswr_table1, size: laptop, row: method", "no key row"),
        ("table: wswr_baselines, size: laptop, plot: a.png", "no plot"),
        ("table: wswr_table1, size: laptop, beside: {wswr_decay: a}", "beside adds a line to a plot"),
        ("table: wswr_table1, size: laptop, plot: a.png, beside: {wswr_decay: a}", "does not plot one line"),
        ("claims: nothing like it", "no claim has the words"),
        ("claims: all, first: 2", "only claims and size"),
        ("table: wswr_table1, size: laptop, metrics: [top1, top_5]", "Did you mean top5"),
        ("claims: all, size: small", "no size small"),
        ("claims: all -->\n<!-- results: claims: all", "broken block"),
    ],
)
def test_a_wrong_marker_is_refused(page, marker, message):
    with pytest.raises(UserError, match=message):
        filled(page, marker)
