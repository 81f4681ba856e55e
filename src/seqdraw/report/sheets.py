"""A table's content, in no format yet."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import Any

from seqdraw.report.papers import Printed, figures
from seqdraw.report.runs import Run
from seqdraw.report.studies import Study

MIXED, CORRECTED = "†", "‡"
Measure = Callable[[Run], float | None]


@dataclass(frozen=True)
class Cell:
    values: tuple[float, ...] = ()  # one per finished seed
    left_out: dict[str, int] = field(default_factory=dict)  # the other runs, by reason
    paper: Printed | None = None
    scored: bool = False  # whether ours may be read as a reproduction of the paper's figure
    mixed: bool = False
    digits: int = 1

    @property
    def mean(self) -> float | None:
        return fmean(self.values) if self.values else None

    @property
    def spread(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None

    @property
    def difference(self) -> float | None:
        return fmean(self.values) - self.paper.value if self.scored and self.values and self.paper else None

    @property
    def is_missing(self) -> bool:
        return not self.values and not self.left_out

    @property
    def ours_text(self) -> str:
        spread = f" ± {self.spread:.{self.digits}f}" if self.spread is not None else ""
        parts = (
            [f"{self.mean:.{self.digits}f}{spread} (n={len(self.values)}){MIXED * self.mixed}"] if self.values else []
        )
        return ", ".join(parts + [f"{count} {reason}" for reason, count in self.left_out.items()]) or "missing"

    @property
    def paper_text(self) -> str:
        if self.paper is None:
            return ""
        difference = f", ours {self.difference:+.{self.digits}f}" if self.difference is not None else ""
        return f"paper {self.paper.value:.{self.digits}f}{CORRECTED * bool(self.paper.misprint)}{difference}"


@dataclass(frozen=True)
class Sheet:
    study: Study
    caption: str  # what the cells hold
    corner: str  # what the rows are
    columns: list[str]
    rows: dict[str, list[Cell]]
    remarks: tuple[str, ...] = ()

    @property
    def shown(self) -> dict[str, list[Cell]]:
        """The full-size table keeps every row, for the paper's figures. Others only name their empty rows."""
        return {
            label: cells
            for label, cells in self.rows.items()
            if self.study.is_full or not all(cell.is_missing for cell in cells)
        }

    @property
    def notes(self) -> list[str]:
        return list(self._notes())

    def _notes(self) -> Iterator[str]:
        yield from self.remarks
        cells = [cell for row in self.shown.values() for cell in row]
        if empty := [label for label in self.rows if label not in self.shown]:
            yield f"Missing altogether: {self.corner} {', '.join(empty)}."
        if not self.study.is_full and any(cell.paper for cell in cells):
            yield f"These runs are {self.study.size} and the paper's are not, so they are not scored against it."
        if any(cell.mixed for cell in cells):
            yield f"{MIXED} These runs mix versions of the source, precisions or numbers of devices."
        if misprints := [cell.paper.misprint for cell in cells if cell.paper and cell.paper.misprint]:
            yield f"{CORRECTED} Corrected. The paper prints {' and '.join(misprints)}."


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    studies: list[Study]
    sheets: list[Sheet]


def measured(runs: Sequence[Run], measure: Measure, lacking: str = "not measured") -> Cell:
    values = {run.name: measure(run) for run in runs if run.status == "finished"}
    counted = [run for run in runs if values.get(run.name) is not None]
    reasons = Counter(lacking if run.status == "finished" else run.status for run in runs if run not in counted)
    conditions = {condition for run in counted for condition in run.conditions}
    return Cell(
        tuple(value for value in values.values() if value is not None), dict(reasons), mixed=len(conditions) > 1
    )


def score_cell(table: str | None, study: Study, method: str, metric: str, level: Any = None) -> Cell:
    cell = measured(study.at(method, level), lambda run: run.metrics.get(metric))
    paper = printed(table, study, method, metric, level) if table else None
    return replace(cell, paper=paper, scored=study.is_full and metric != "train_loss")


def printed(table: str, study: Study, method: str, metric: str, level: Any = None) -> Printed | None:
    """The paper has no figure for another data set or another kind of noise."""
    if study.shared.get("noise.kind") == "symmetric":
        return None
    return figures(table).get((study.dataset, method, level, metric))


def heading(metric: str) -> str:
    return {"nmi": "NMI", "f1": "F1", "train_loss": "training loss"}.get(metric) or (
        metric.replace("recall", "R").replace("top", "top-").replace("val_", "validation ")
    )


def labelled(method: str) -> str:
    """Marks what is not in the papers."""
    ours = method.startswith(("wswr_exact", "wswr_mixed", "asr_frozen", "asr_random"))
    return f"{method} [ours]" if ours else method


def worth_showing(studies: list[Study]) -> list[Study]:
    """A table with no runs shows the paper's figures, unless smaller runs on its data set show them already."""
    ran = {study.dataset for study in studies if study.runs}
    return [study for study in studies if study.runs or study.dataset not in ran]
