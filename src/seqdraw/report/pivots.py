"""A group's scores by row and column, in no format yet."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from statistics import fmean, multimode, stdev
from typing import Any

from seqdraw.papers.printed import PrintedScore
from seqdraw.report.experiments import Experiment, Table, setting_key, unmet
from seqdraw.report.groups import FULL, Group, Position, trial_of
from seqdraw.report.methods import as_text, heading
from seqdraw.report.paired import Difference, paired_difference
from seqdraw.report.runs import SPEED, Run
from seqdraw.report.statistics import STATISTICS

MIXED, CORRECTED = "†", "‡"


@dataclass
class Cell:
    values: tuple[float, ...] = ()  # one per finished seed
    left_out: dict[str, int] = field(default_factory=dict)  # the other runs, by reason
    paper: PrintedScore | None = None
    scored: bool = False  # whether it may be read as a reproduction of the paper's figure
    mixed: bool = False
    best: bool = False
    digits: int = 1
    counted: bool = True  # whether its values are seeds
    interval: Difference | None = None  # in place of values, against a baseline

    @property
    def mean(self) -> float | None:
        return self.interval.mean if self.interval else fmean(self.values) if self.values else None

    @property
    def spread(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None

    @property
    def seeds(self) -> int:
        return self.interval.seeds if self.interval else len(self.values)

    @property
    def difference(self) -> float | None:
        return fmean(self.values) - self.paper.value if self.scored and self.values and self.paper else None

    @property
    def is_missing(self) -> bool:
        return not self.seeds and not self.left_out

    def text(self, usual_seeds: int = 0) -> str:
        parts = [f"{count} {reason}" for reason, count in self.left_out.items()]
        if self.seeds:
            spread = f" ± {self.spread:.{self.digits}f}" if self.spread is not None else ""
            text = str(self.interval or f"{self.mean:.{self.digits}f}{spread}")
            if self.counted and self.seeds != usual_seeds:
                text += f" (n={self.seeds})"
            parts.insert(0, text + MIXED if self.mixed else text)
        return ", ".join(parts) or "missing"

    @property
    def paper_figure(self) -> str:
        return f"{self.paper.value:.{self.digits}f}{CORRECTED * bool(self.paper.misprint)}" if self.paper else ""

    @property
    def paper_text(self) -> str:
        if self.paper is None:
            return ""
        difference = f", this repo {self.difference:+.{self.digits}f}" if self.difference is not None else ""
        return f"paper {self.paper_figure}{difference}"


@dataclass(frozen=True)
class Pivot:
    group: Group
    caption: str  # what the cells hold
    corner: str  # what the rows are
    columns: list[str]
    rows: dict[str, list[Cell]]
    remarks: list[str]
    across: str = ""  # the setting whose values the columns are, if they do not explain themselves
    is_main: bool = True  # it has the table's first statistic, and no baseline

    @property
    def usual_seeds(self) -> int:
        counts = [cell.seeds for row in self.rows.values() for cell in row if cell.seeds and cell.counted]
        return max(multimode(counts), default=0)

    @property
    def shown(self) -> dict[str, list[Cell]]:
        """The full-size table keeps every row, for the paper's figures. Others only name their empty rows."""
        is_full = self.group.size == FULL
        return {label: row for label, row in self.rows.items() if is_full or not all(one.is_missing for one in row)}

    @property
    def printed_columns(self) -> list[bool]:
        """For each column, whether the paper has a figure in it."""
        return [any(cell.paper for cell in column) for column in zip(*self.shown.values(), strict=True)]

    @property
    def has_differences(self) -> bool:
        return any(cell.difference is not None for row in self.rows.values() for cell in row)

    @property
    def notes(self) -> list[str]:
        cells, notes = [cell for row in self.shown.values() for cell in row], list(self.remarks)
        if empty := [label for label in self.rows if label not in self.shown]:
            notes.append(f"Missing altogether: {self.corner} {', '.join(empty)}.")
        if self.group.size != FULL and any(cell.paper for cell in cells):
            notes.append("These runs are not at the paper's size, so they are not scored against it.")
        if any(cell.mixed for cell in cells):
            notes.append(f"{MIXED} These runs mix versions of the source, precisions or numbers of devices.")
        if misprints := [cell.paper.misprint for cell in cells if cell.paper and cell.paper.misprint]:
            notes.append(f"{CORRECTED} Corrected. The paper prints {' and '.join(misprints)}.")
        return notes


def axis_values(group: Group, table: Table, axis: str) -> list[Any]:
    """Numbers rise, and names keep the grids' order."""
    values = list(dict.fromkeys(position[table.axes.index(axis)] for position in group.cells))
    planned = [value for value in values if isinstance(value, str) or value is None]
    return planned + sorted(value for value in values if value not in planned)


def score_of(run: Run, metric: str, statistic: str) -> float | None:
    if run.status != "finished" or statistic == "last":
        return run.metrics.get(metric)
    curve = run.curve(metric)
    return STATISTICS[statistic].of(curve) if curve else None


def _why_lacking(run: Run, metric: str, statistic: str) -> str:
    return "not measured" if statistic == "last" else STATISTICS[statistic].why_lacking(run.curve(metric))


def by_seed(runs: Sequence[Run], metrics: Sequence[str], statistic: str = "last") -> dict[int, float]:
    """The mean of `metrics`. A diverged run scores 0: leaving it out would favour the method that diverged.

    Where lower is better there is no worst score, so it is left out, and its cell says so.
    """
    has_floor = statistic == "last" and not any(run.lower_is_better & set(metrics) for run in runs)
    means = {run.settings["seed"]: 0.0 for run in runs if run.status == "diverged" and has_floor}
    for run in runs:
        scores = [score for metric in metrics if (score := score_of(run, metric, statistic)) is not None]
        if len(scores) == len(metrics):
            means[run.settings["seed"]] = fmean(scores)
    return means


def cell_at(experiment: Experiment, group: Group, position: Position, metric: str, statistic: str = "last") -> Cell:
    table, runs = experiment.table, group.cells.get(position, [])
    if "/" in metric:
        metric, _, other = metric.partition("/")
        own, base = (cell_at(experiment, group, at, metric) for at in (position, moved(table, position, other)))
        paper = own.paper._replace(value=own.paper.value / base.paper.value) if own.paper and base.paper else None
        unmatched = {f"with no {other} to compare": own.seeds} if own.seeds and not base.seeds else {}
        ratios = tuple(value / fmean(base.values) for value in own.values if base.values)
        return replace(own, values=ratios, left_out=own.left_out | unmatched, paper=paper, digits=2)
    values = {run: score_of(run, metric, statistic) for run in runs}
    lacking = {run: _why_lacking(run, metric, statistic) for run in runs}
    if metric == SPEED:
        lacking = dict.fromkeys(runs, "not timed" if set(values.values()) == {None} else "on other hardware")
        values = dict.fromkeys(runs) | {run: values[run] for run in runs if run.hardware == _timed_on(group)}
    counted = {run: value for run, value in values.items() if value is not None}
    settings = group.shared | dict(zip(table.axes, position, strict=True))
    # The printed scores are those of the table's first statistic.
    printed = [one for one in experiment.printed if one.metric == metric and statistic == table.statistics[0]]
    return Cell(
        tuple(counted.values()),
        dict(Counter(lacking[run] if run.status == "finished" else run.status for run in runs if run not in counted)),
        next((one for one in printed if not unmet(settings, one.settings)), None),
        scored=group.size == FULL and metric not in ("train_loss", SPEED),
        mixed=len({condition for run in counted for condition in run.conditions}) > 1,
        digits=2 if metric.endswith("nll") else 1,
    )


def moved(table: Table, position: Position, value: Any) -> Position:
    """The same level, for another of the compared values."""
    return tuple(value if axis == table.compared else own for axis, own in zip(table.axes, position, strict=True))


def metrics_of(experiment: Experiment, group: Group) -> list[str]:
    known = {metric for run in group.runs for metric in run.metrics}
    known |= {one.metric for one in experiment.printed if one.settings.get("dataset.name") == group.dataset}
    return experiment.table.shown_metrics(known) or experiment.table.metrics


def pivots_of(experiment: Experiment, group: Group, chosen: Sequence[str] = ()) -> Iterator[Pivot]:
    """One for each statistic and baseline, and for each metric unless the metrics are an axis."""
    table, remarks = experiment.table, list(experiment.table.notes)
    if table.select:
        remarks += _keep_best_trials(group, table)
    metrics = metrics_of(experiment, group)
    if SPEED in metrics and _timed_on(group):
        remarks.append(f"The measured speeds are on {_timed_on(group)}.")
    parts = [metrics] if "metric" in (*table.rows, *table.columns) else [[metric] for metric in metrics]
    names = {as_text(value): value for value in axis_values(group, table, table.compared)}
    baselines = [names[name] for name in table.baseline if name in names]
    for statistic, baseline, part in product(table.statistics, [..., *baselines], parts):
        if statistic == table.statistics[0] or any(run.status == "finished" for run in group.runs):
            compared = [names[name] for name in chosen or names if name in names and names[name] != baseline]
            scores = [metric for metric in part if statistic == "last" or metric != "train_loss"]
            notes = remarks if baseline is ... and statistic == table.statistics[0] else []
            yield _pivot(experiment, group, compared, scores or part, statistic, baseline, notes)


def _pivot(
    experiment: Experiment,
    group: Group,
    compared: list[Any],
    metrics: list[str],
    statistic: str,
    baseline: Any,
    remarks: list[str],
) -> Pivot:
    table, label = experiment.table, partial(experiment.label, dataset=group.dataset)
    values = {axis: axis_values(group, table, axis) for axis in table.axes}
    values |= {table.compared: compared, "metric": metrics}
    levels = {moved(table, position, None) for position in group.cells}
    cells, rivals = {}, defaultdict(list)
    sides = [[*map(setting_key, side)] for side in (table.rows, table.columns)]
    for row, column in product(*(product(*(values[axis] for axis in side)) for side in sides)):
        at = dict(zip(sides[0] + sides[1], row + column, strict=True))
        position, metric = tuple(at[axis] for axis in table.axes), at.get("metric", metrics[0])
        if moved(table, position, None) not in levels:
            continue
        if baseline is ...:
            cells[row, column] = cell_at(experiment, group, position, metric, statistic)
            rivals[moved(table, position, None), metric].append(cells[row, column])
        else:
            pair = (group.cells.get(one, []) for one in (position, moved(table, position, baseline)))
            cells[row, column] = Cell(interval=paired_difference(*(by_seed(one, [metric], statistic) for one in pair)))
    for (_, metric), line in rivals.items():
        means = [cell.mean for cell in line if cell.mean is not None]
        if len(means) > 1 and statistic == "last" and not metric.endswith("loss"):
            best = min(means) if group.lower_is_better(metric) else max(means)
            for cell in line:
                cell.best = cell.mean == best
    row_keys, column_keys = (list(dict.fromkeys(key[side] for key in cells)) for side in (0, 1))
    columns = [_heading_of(sides[1], column, label) for column in column_keys]
    rows = {
        _heading_of(sides[0], row, label): [cells.get((row, one), Cell()) for one in column_keys] for row in row_keys
    }
    if table.ranked and baseline is ...:
        columns, rows = [*columns, "mean"], _ranked(rows, all(map(group.lower_is_better, metrics)))
    subject = "Scores" if len(metrics) > 1 else heading(metrics[0])[0].upper() + heading(metrics[0])[1:]
    caption = f"{subject} {_when_scored(group)}" if statistic == "last" else STATISTICS[statistic].caption
    if table.select:
        caption += f", for the settings with the best {heading(table.select)}"
    if baseline is not ...:
        caption += f", minus {table.names.get(as_text(baseline), as_text(baseline))}, with 95% intervals paired by seed"
    (across, *others) = sides[1]
    is_plain = others or across in ("metric", "method") or across.endswith(".name")
    corner = ", ".join(map(heading, sides[0]))
    is_main = baseline is ... and statistic == table.statistics[0]
    return Pivot(group, caption, corner, columns, rows, remarks, "" if is_plain else heading(across), is_main)


def _when_scored(group: Group) -> str:
    stopped = {run.stops_early for run in group.runs}
    if stopped == {True}:
        return "at the epoch that was best on validation"
    return (
        "at the last epoch, or with early stopping at the best on validation"
        if True in stopped
        else "at the last epoch"
    )


def _heading_of(axes: list[str], values: Position, label: Callable[[Any], str]) -> str:
    return ", ".join(
        heading(value) if axis == "metric" else f"{heading(axis)} {label(value)}" if len(axes) > 1 else label(value)
        for axis, value in zip(axes, values, strict=True)
    )


def _ranked(rows: dict[str, list[Cell]], lowest_first: bool) -> dict[str, list[Cell]]:
    """By the mean of each row. A row that lacks a score which others have gets none, and comes last."""
    needed = {place for row in rows.values() for place, cell in enumerate(row) if cell.values}
    means = {
        name: fmean(fmean(row[place].values) for place in needed)
        for name, row in rows.items()
        if needed and all(row[place].values and not row[place].left_out for place in needed)
    }
    order = [
        *sorted(means, key=means.__getitem__, reverse=not lowest_first),
        *(name for name in rows if name not in means),
    ]
    totals = {
        name: Cell((mean,), best=mean == means[order[0]], digits=2, counted=False) for name, mean in means.items()
    }
    return {name: [*rows[name], totals.get(name, Cell())] for name in order}


def _keep_best_trials(group: Group, table: Table) -> Iterator[str]:
    """Leaves in each cell the runs of the settings with the best mean of `table.select`, and says which they are."""
    for position, runs in group.cells.items():
        trials = defaultdict(list)
        for run in runs:
            trials[trial_of(run)].append(run)
        sign = -1 if group.lower_is_better(table.select) else 1
        scores = {
            trial: [sign * one for one in by_seed(seeds, [table.select]).values()] for trial, seeds in trials.items()
        }
        if len(trials) > 1:
            best = max(trials, key=lambda trial: fmean(scores[trial] or [float("-inf")]))
            runs[:] = trials[best]
            varied = [f"{key}={as_text(one)}" for key, one in best if any((key, one) not in other for other in trials)]
            yield f"{', '.join(map(as_text, position))}: the best of {len(trials)} settings has {', '.join(varied)}."


def _timed_on(group: Group) -> str | None:
    """Speeds compare only on one kind of hardware: that of most runs."""
    timed = Counter(run.hardware for run in group.runs if SPEED in run.metrics and ";" not in run.hardware)
    return max(timed, key=lambda hardware: (timed[hardware], hardware), default=None)
