"""Judges a claim: paired comparisons, and a verdict that fits the size of their runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from seqdraw.report.agreement import Agreement, Reliability
from seqdraw.report.experiments import Claim, Comparison, Table, unmet
from seqdraw.report.groups import FULL, Group
from seqdraw.report.methods import as_text, heading
from seqdraw.report.paired import paired_difference
from seqdraw.report.pivots import axis_values, by_seed, moved
from seqdraw.report.runs import Run

HOLDS, FAILS, OPEN = "holds", "fails", "open"
UNDECIDED = "not enough evidence"
UNTESTED = "not tested"  # where smaller runs rank the baselines unlike the paper


@dataclass(frozen=True)
class Outcome:
    """Of one comparison, at one level and in one metric."""

    text: str
    seeds: int
    found: str
    needed: str
    result: str = OPEN
    room: float = float("inf")  # by how much the mean passes what is needed
    mean: float | None = None


@dataclass(frozen=True)
class Verdict:
    """On a claim, from the runs of one size."""

    claim: Claim
    size: str
    scope: str
    outcomes: list[Outcome]
    group: Group | None = None  # of smaller runs
    reliability: Reliability | None = None  # if the paper prints scores to compare these runs with

    @property
    def ran(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.seeds]

    def untested(self) -> "Verdict":
        """Returns the same figures with no judgement, for runs of a misleading protocol."""
        return replace(self, outcomes=[replace(outcome, result=UNTESTED) for outcome in self.outcomes])

    @property
    def words(self) -> str:
        """A comparison that ran and is not tested keeps a claim from agreeing, since it might have failed."""
        results = {outcome.result for outcome in self.ran}
        if results == {UNTESTED}:
            return UNTESTED
        if FAILS in results:
            return "contradicted" if self.size == FULL else "disagrees at this size"
        if results == {HOLDS} and self.ran == self.outcomes:
            return "supported" if self.size == FULL else "agrees at this size"
        return "agrees where run" if results == {HOLDS} and self.size != FULL else UNDECIDED

    @property
    def caveat(self) -> str:
        """How far runs of this size can stand in for the paper's."""
        if self.size == FULL:
            return ""
        if self.reliability is None:
            return "too few baselines with printed scores to check these runs against"
        return f"misleading: {self.reliability}" if self.reliability.is_low else str(self.reliability)

    @property
    def tally(self) -> str:
        results = [outcome.result if outcome.seeds else "missing" for outcome in self.outcomes]
        words = {HOLDS: "hold", FAILS: "fail", OPEN: "open", UNTESTED: UNTESTED, "missing": "missing"}
        counts = ", ".join(f"{results.count(key)} {word}" for key, word in words.items() if key in results)
        return f"comparisons: {counts}" if self.ran else "no runs to compare"

    @property
    def count_in_words(self) -> str:
        """The tally as a sentence."""
        results = [one.result if one.seeds > 1 else one.seeds for one in self.outcomes]
        words = {
            HOLDS: ("holds", "hold"),
            FAILS: ("fails", "fail"),
            OPEN: ("is within the error", "are within the error"),
            UNTESTED: ("is not tested", "are not tested"),
            1: ("has only one seed", "have only one seed"),
            0: ("has not run", "have not run"),
        }
        counts = {key: results.count(key) for key in words if key in results}
        if len(results) == 1:
            return f"Its one comparison {words[results[0]][0]}."
        *first, last = (f"{count} {words[key][count > 1]}" for key, count in counts.items())
        return f"Of {len(results)} comparisons, {' and '.join(filter(None, [', '.join(first), last]))}."

    @property
    def worst(self) -> Outcome | None:
        """The comparison that speaks least for the claim, of those that are tested."""
        rank = (FAILS, OPEN, HOLDS).index
        tested = [one for one in self.ran if one.result != UNTESTED]
        return min(tested, key=lambda one: (one.seeds < 2, rank(one.result), one.room), default=None)

    @property
    def weakest(self) -> str:
        """That comparison, with its interval."""
        return f"{self.worst.text}: {self.worst.found}" if self.worst else ""


def verdicts_on(claim: Claim, table: Table, groups: list[Group], agreements: Sequence[Agreement]) -> list[Verdict]:
    """Full size first, over all of the experiment's data sets. Then each smaller group with something to compare."""

    def outcomes(chosen: list[Group]) -> list[Outcome]:
        pairs = product(chosen, claim.compare)
        return [one for group, compare in pairs for one in _outcomes(compare, table, group, agreements)]

    full, verdicts = [group for group in groups if group.size == FULL], []
    for tag in dict.fromkeys(group.shared.get("tag") for group in full if group.runs) or [None]:
        alike = [group for group in full if group.runs and group.shared.get("tag") == tag]
        absent = {one.dataset: one for one in full if one.dataset not in {group.dataset for group in alike}}
        alike += [replace(group, cells={position: [] for position in group.cells}) for group in absent.values()]
        verdicts.append(Verdict(claim, FULL, f"{FULL}, tag={tag}" if tag else FULL, outcomes(alike)))
    smaller = [
        Verdict(claim, group.size, group.title, outcomes([group]), group) for group in groups if group.size != FULL
    ]
    return verdicts + [verdict for verdict in smaller if verdict.ran]


def _outcomes(compare: Comparison, table: Table, group: Group, agreements: Sequence[Agreement]) -> list[Outcome]:
    low = [one for one in agreements if one.group is group and one.is_low and group.size != FULL]
    found = list(_at_every_level(compare, table, group, low))
    most = min(2, max((outcome.seeds for outcome in found), default=0))
    return [outcome for outcome in found if outcome.seeds >= most or not compare.only_where_run]


def _at_every_level(compare: Comparison, table: Table, group: Group, unreliable: list[Agreement]) -> Iterator[Outcome]:
    names = {as_text(value): value for value in axis_values(group, table, table.compared)}
    for level in dict.fromkeys(moved(table, position, None) for position in group.cells):
        settings = {axis: value for axis, value in zip(table.axes, level, strict=True) if axis != table.compared}
        if unmet(group.shared | settings, compare.where, compare.unless):
            continue
        runs = {name: group.cells.get(moved(table, level, value), []) for name, value in names.items()}
        method = max(compare.method, key=lambda name: min(2, len(_ended(runs.get(name, [])))))
        place = "".join(f"{heading(axis)} {as_text(value)}, " for axis, value in settings.items())
        if not place and group.size == FULL:
            place = f"{group.dataset}, "
        if compare.never_diverges:
            ended = _ended(runs.get(method, []))
            result = OPEN if len(ended) < 2 else FAILS if "diverged" in ended else HOLDS
            found = f"{ended.count('diverged')} of {len(ended)}"
            yield Outcome(f"{place}{method} runs that diverged", len(ended), found, "none", result)
        sets = [compare.metrics] if compare.averaged else [[metric] for metric in compare.metrics]
        for metrics, rival in product(sets, compare.against):
            scores = (by_seed(runs.get(name, []), metrics, compare.statistic) for name in (method, rival))
            seeds, mean, low, high = difference = paired_difference(*scores)
            result = OPEN
            if any(one.position == level and one.metric in metrics for one in unreliable):
                result = UNTESTED
            elif low is not None and high is not None:
                result = HOLDS if low > compare.above else FAILS if high < compare.above else OPEN
            subject = "/".join(map(heading, metrics)) if compare.statistic == "last" else heading(compare.statistic)
            text, found = f"{place}{subject}, {method} minus {rival}", f"{difference} (n={seeds})"
            yield Outcome(text, seeds, found, f"above {compare.above:g}", result, (mean or 0) - compare.above, mean)


def _ended(runs: list[Run]) -> list[str]:
    return [run.status for run in runs if run.has_ended]
