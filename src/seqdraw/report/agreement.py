"""How well a table's runs rank its methods as the paper's printed table does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import StatisticsError, correlation, fmean

import pandas as pd

from seqdraw.report.experiments import Experiment
from seqdraw.report.groups import Group, Position
from seqdraw.report.methods import as_text, heading
from seqdraw.report.pivots import cell_at, metrics_of, moved
from seqdraw.report.runs import SPEED

# Smaller runs whose baselines correlate less than this with the paper's are no guide to what it found.
RELIABLE = 0.5
_FEWEST_METHODS = 3


@dataclass(frozen=True)
class Agreement:
    """At one level of a table, in one metric."""

    group: Group
    table: str
    level: str
    metric: str
    methods: int
    spearman: float
    of_baselines: float | None  # without the methods that the table's claims are about
    position: Position  # of the level, with None for the compared value

    @property
    def is_low(self) -> bool:
        return self.of_baselines is not None and self.of_baselines < RELIABLE


@dataclass(frozen=True)
class Reliability:
    """The means over some levels and metrics. Only the baselines' decides, so that no claim's own outcome does."""

    spearman: float
    of_baselines: float

    @property
    def is_low(self) -> bool:
        return self.of_baselines < RELIABLE

    def __str__(self) -> str:
        return f"rank correlation with the paper {self.spearman:.2f}, {self.of_baselines:.2f} for the baselines"


def agreements(experiment: Experiment, group: Group) -> Iterator[Agreement]:
    table = experiment.table
    if table.statistics[0] != "last":
        return
    place = table.axes.index(table.compared)
    subjects = {name for claim in experiment.claims for one in claim.compare for name in one.method}
    metrics = [one for one in metrics_of(experiment, group) if not one.startswith((SPEED, "train_loss"))]
    for level in dict.fromkeys(moved(table, position, None) for position in group.cells):
        named = [
            f"{heading(axis)} {as_text(one)}"
            for axis, one in zip(table.axes, level, strict=True)
            if axis != table.compared
        ]
        positions = [position for position in group.cells if moved(table, position, None) == level]
        for metric in metrics:
            cells = {as_text(position[place]): cell_at(experiment, group, position, metric) for position in positions}
            pairs = {
                name: (cell.mean, cell.paper.value)
                for name, cell in cells.items()
                if cell.mean is not None and cell.paper
            }
            overall = spearman(list(pairs.values()))
            if overall is not None:
                of_baselines = spearman([pair for name, pair in pairs.items() if name not in subjects])
                words = ", ".join(named) or "all"
                yield Agreement(group, experiment.file, words, metric, len(pairs), overall, of_baselines, level)


def spearman(pairs: Sequence[tuple[float, float]]) -> float | None:
    """None for too few pairs, or if one side is constant."""
    if len(pairs) < _FEWEST_METHODS:
        return None
    ranks = pd.DataFrame(pairs).rank()
    try:
        return correlation(ranks[0].tolist(), ranks[1].tolist())
    except StatisticsError:
        return None


def reliability(found: Sequence[Agreement]) -> Reliability | None:
    """Returns None if too few baselines have run to be ranked."""
    baselines = [one.of_baselines for one in found if one.of_baselines is not None]
    return Reliability(fmean(one.spearman for one in found), fmean(baselines)) if baselines else None


def agreement_frame(found: Sequence[Agreement]) -> pd.DataFrame:
    columns = ["size", "table", "study", "level", "metric", "methods", "spearman", "spearman_of_baselines"]
    rows = [
        (one.group.size, one.table, one.group.title, one.level, one.metric, one.methods, one.spearman, one.of_baselines)
        for one in found
    ]
    return pd.DataFrame(rows, columns=columns).round(6)
