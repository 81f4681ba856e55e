"""The headline claims, each as paired comparisons, and their verdicts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from seqdraw.report.asr_tables import CONTROLS, HEURISTICS, METRICS, headline_metrics
from seqdraw.report.methods import ASR, asr_from, wswr_with
from seqdraw.report.runs import Run
from seqdraw.report.sheets import Table, heading
from seqdraw.report.statistics import Difference, deepest_dip, paired_difference
from seqdraw.report.studies import FULL, Study
from seqdraw.report.wswr_tables import BASELINES, NOISE_LEVELS, TRAJECTORIES

SUPPORTED, CONTRADICTED, UNDECIDED = "supported", "contradicted", "not enough evidence"
AS_GOOD_MARGIN = 0.5
WELL_DEPTH = 1.0


@dataclass(frozen=True)
class Comparison:
    text: str
    seeds: int
    found: str
    needed: str
    verdict: str


@dataclass(frozen=True)
class Finding:
    """A claim's comparisons at one size."""

    size: str
    scope: str
    comparisons: list[Comparison]

    @property
    def verdict(self) -> str:
        verdicts = {comparison.verdict for comparison in self.comparisons}
        return CONTRADICTED if CONTRADICTED in verdicts else SUPPORTED if verdicts == {SUPPORTED} else UNDECIDED

    @property
    def run(self) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if comparison.seeds]

    @property
    def tally(self) -> str:
        if not self.run:
            return "no runs to compare"
        held, failed = (sum(one.verdict == verdict for one in self.run) for verdict in (SUPPORTED, CONTRADICTED))
        counts = {"hold": held, "fail": failed, "open": len(self.run) - held - failed}
        counts["missing"] = len(self.comparisons) - len(self.run)
        return "comparisons: " + ", ".join(f"{count} {word}" for word, count in counts.items() if count)


@dataclass(frozen=True)
class Claim:
    source: str
    text: str
    test: str
    table: str
    compare: Callable[[Study], Iterator[Comparison]]

    def findings(self, tables: dict[str, Table]) -> list[Finding]:
        """Full size first, over all of the paper's data sets. Then each smaller study with something to compare."""
        studies = tables[self.table].studies
        full, findings = [study for study in studies if study.is_full], []
        for tag in dict.fromkeys(study.shared["tag"] for study in full if study.runs) or [None]:
            alike = [study for study in full if study.runs and study.shared["tag"] == tag]
            names = sorted({study.dataset for study in full} - {study.dataset for study in alike})
            absent = [Study(name, axis=full[0].axis) for name in names]
            comparisons = [comparison for study in alike + absent for comparison in self.compare(study)]
            findings.append(Finding(FULL, f"{FULL}, tag={tag}" if tag else FULL, comparisons))
        smaller = [Finding(study.size, study.title, [*self.compare(study)]) for study in studies if not study.is_full]
        return findings + [finding for finding in smaller if finding.run]


def _scores(runs: list[Run], metric: str) -> dict[int, float]:
    """A diverged run scores 0: leaving it out would favour the method that diverged."""
    diverged = {run.seed: 0.0 for run in runs if run.status == "diverged"}
    return diverged | {run.seed: run.metrics[metric] for run in runs if metric in run.metrics}


def _above(text: str, difference: Difference, threshold: float) -> Comparison:
    """Holds if the whole interval lies above the threshold, and fails if it lies below."""
    seeds, mean, low, high = difference
    found, verdict = "" if mean is None else f"{mean:+.2f}", UNDECIDED
    if low is not None and high is not None:
        found += f" [{low:+.2f}, {high:+.2f}]"
        verdict = SUPPORTED if low > threshold else CONTRADICTED if high < threshold else UNDECIDED
    return Comparison(text, seeds, f"{found} (n={seeds})", f"above {threshold:g}", verdict)


def _versus(study: Study, first: str, second: str, metric: str, level: Any = None, threshold: float = 0) -> Comparison:
    difference = paired_difference(*(_scores(study.at(method, level), metric) for method in (first, second)))
    where = study.dataset if level is None else f"{study.axis}={level:g}"
    return _above(f"{where}, {heading(metric)}: {first} minus {second}", difference, threshold)


def _best_at_every_noise(study: Study) -> Iterator[Comparison]:
    for level in study.levels(NOISE_LEVELS):
        yield from (_versus(study, "wswr", rival, "top5", level) for rival in BASELINES)


def _more_trajectories(study: Study) -> Iterator[Comparison]:
    seeds = {m: len(_scores(study.at(wswr_with(m)), "top5")) for m in reversed(TRAJECTORIES[1:])}
    most = max(seeds, key=lambda m: min(seeds[m], 2))
    return (_versus(study, wswr_with(most), wswr_with(1), metric) for metric in ("top1", "top5"))


def _stable_at_50(study: Study) -> Iterator[Comparison]:
    yield from (_versus(study, "wswr", rival, "top50") for rival in BASELINES)
    yield from (_versus(study, "wswr", rival, "top1") for rival in BASELINES if rival != "ce")
    ended = [run.status for run in study.at("wswr") if run.status in ("finished", "diverged")]
    diverged = ended.count("diverged")
    verdict = UNDECIDED if len(ended) < 2 else CONTRADICTED if diverged else SUPPORTED
    yield Comparison("wswr runs that diverged", len(ended), f"{diverged} of {len(ended)}", "none", verdict)


def _wins_on_small_subsets(study: Study) -> Iterator[Comparison]:
    for fraction in (0.05, 0.1, 0.25):
        yield from (_versus(study, wswr_with(1000), rival, "top5", fraction) for rival in ("ce", "svm"))


def _exact_as_good(study: Study) -> Iterator[Comparison]:
    both = [_versus(study, "wswr_exact", "wswr", "top5", level, -AS_GOOD_MARGIN) for level in study.levels()]
    most = min(2, max((comparison.seeds for comparison in both), default=0))
    return (comparison for comparison in both if comparison.seeds >= most)


def _asr_beats(rivals: tuple[str, ...]) -> Callable[[Study], Iterator[Comparison]]:
    return lambda study: (_versus(study, ASR, rival, headline_metrics(study)[0]) for rival in rivals)


def _gravity_well(study: Study) -> Iterator[Comparison]:
    def depths(init: str) -> dict[int, float]:
        found = {}
        for run in study.at(asr_from(init)):
            start, end = (share * run.settings["trainer.epochs"] for share in (0.25, 0.5))
            curves = [run.curve(metric) for metric in METRICS if metric != "f1"]
            # A curve that was never read in the window says nothing about it.
            if run.status == "finished" and all(any(start <= epoch <= end for epoch in curve) for curve in curves):
                found[run.seed] = fmean(deepest_dip(curve, start, end).depth for curve in curves)
        return found

    difference = paired_difference(depths("normal_high"), depths("normal_low"))
    yield _above(f"{study.dataset}, depth of the dip: normal_high minus normal_low", difference, WELL_DEPTH)


_FIRST_RECALL = "in Recall@1 (Recall@10 on SOP), with PPO and the triplet loss"
CLAIMS = (
    Claim(
        "Feng et al.",
        "WSWR has the best top-5 at every noise level",
        "It beats each of the five baselines at each of the eleven levels.",
        "wswr_table1",
        _best_at_every_noise,
    ),
    Claim(
        "Feng et al.",
        "More trajectories help",
        "The largest m that has two seeds beats m = 1, in top-1 and in top-5.",
        "wswr_table2",
        _more_trajectories,
    ),
    Claim(
        "Feng et al.",
        "WSWR is stable at k = 50",
        "No run of it diverges, its top-50 beats every baseline's, and its top-1 beats every top-k baseline's.",
        "wswr_table3",
        _stable_at_50,
    ),
    Claim(
        "Feng et al.",
        "WSWR wins on small ImageNet subsets",
        "With m = 1,000 its top-5 beats that of ce and svm on 5%, 10% and 25% of the images.",
        "wswr_table4",
        _wins_on_small_subsets,
    ),
    Claim(
        "Dou et al.",
        "ASR beats both heuristics",
        f"It beats semihard and distance {_FIRST_RECALL}.",
        "asr_table3",
        _asr_beats(HEURISTICS),
    ),
    Claim(
        "Dou et al.",
        "The gravity well exists",
        f"In the second quarter of the run, which holds epoch 15 of 40, normal_high dips over {WELL_DEPTH:g} point "
        "deeper than normal_low, on average over the four recalls and NMI.",
        "asr_table2",
        _gravity_well,
    ),
    Claim(
        "ours",
        "The exact loss is at least as good as the sampled one",
        f"Its top-5 is less than {AS_GOOD_MARGIN:g} points behind at every noise level where both have two seeds.",
        "wswr_table1",
        _exact_as_good,
    ),
    Claim(
        "ours",
        "The policy beats its controls",
        f"It beats asr_frozen and asr_random {_FIRST_RECALL}.",
        "asr_table3",
        _asr_beats(CONTROLS),
    ),
)
