"""Decides which experiments a run belongs to: those whose grid it matches, or else departs from least.

A run does not record its experiment, because tables share runs and a plain command makes the same run as a grid does.
"""

from collections.abc import Sequence
from typing import NamedTuple

from seqdraw.papers.catalogue import printed_tables
from seqdraw.report.experiments import Experiment, unmet
from seqdraw.report.methods import Namer, as_text, has_effect, scalar
from seqdraw.report.options import Options, Settings
from seqdraw.report.runs import Run
from seqdraw.runs.name import defaults_of

# A paper's figures and claims are about one problem, so a run that changes one of these is not in that paper's table.
_PROBLEM = ("loss.k", "noise.rate", "dataset.val_fraction")


class Distance(NamedTuple):
    """How far a run is from a grid's nearest cell. The data set only breaks a tie."""

    settings: int  # another method counts as one setting
    on_other_data: bool


class Fit(NamedTuple):
    distance: Distance
    is_own: bool  # whether the experiment has a table for the sake of this run
    barred: str = ""  # why the run cannot stand in the table at all
    is_guest: bool = False  # whether its method joins the table if other runs bring that up

    @property
    def rank(self) -> tuple[bool, Distance]:
        return not self.is_own, self.distance


class _Cell(NamedTuple):
    method: str | None
    dataset: str | None
    settings: Settings  # the others that the grid names


class _Gap(NamedTuple):
    distance: Distance
    changed: set[str]  # the settings in which a run departs from a cell
    has_named_values: bool


def departures(settings: Settings, cell: Settings) -> set[str]:
    """Returns the keys in which a run differs from a grid's cell. A key applies to the runs on which it has effect."""
    keys = {key for key, value in cell.items() if settings.get(key, value) != value and has_effect(settings, key)}
    if (
        "noise.kind" in cell
        and "noise.rate" not in cell
        and cell["noise.kind"] != "none"
        and not settings["noise.rate"]
    ):
        keys.add("noise.kind")  # The cell has that kind's own rate, and the run has clean labels.
    return keys


class Matcher:
    def __init__(self, experiments: Sequence[Experiment], options: Options) -> None:
        self._experiments = [one for one in experiments if one.planned]
        self._built_in = [one for one in self._experiments if one.built_in]
        self._options, self._method = options, Namer("method", options)
        self._cells = {
            (one.name, protocol): [*map(self._as_cell, planned)]
            for one in self._experiments
            for protocol, planned in {"": one.planned, **one.planned_under}.items()
        }
        named = {key for cells in self._cells.values() for cell in cells for key in cell.settings}
        self._keys = sorted(named.union(_PROBLEM))
        self._papers = [one.name for one in self._built_in if one.name in printed_tables()]
        self._papers_datasets = {name for one in self._built_in if one.name in self._papers for name in one.datasets}
        losses = {one.name: one.planned[0].get("loss.name") for one in self._built_in}
        self._tasks = {name: options.task_of(loss) for name, loss in losses.items() if loss}
        self._loss_of_task = {self._tasks[name]: loss for name, loss in reversed(losses.items()) if loss}
        self._known_gaps: dict[tuple[object, ...], dict[str, _Gap]] = {}

    def fits(self, run: Run) -> dict[str, Fit]:
        """Returns how the run fits each experiment that has a grid, by the experiment's name."""
        gaps = self._gaps(run)
        rivals = [one for one in self._built_in if not self._foreign_keys(run, one)]
        least = min((gaps[one.name].distance for one in rivals), default=None)
        nearest = {one.name: one for one in rivals if gaps[one.name].distance == least}
        tuning = next((name for name, one in nearest.items() if one.tuning_seeds), "")
        # A run that the papers' tables have already is no reason to show one of ours.
        owners = {tuning} if tuning else nearest.keys() & self._papers or nearest.keys()
        # Nor is a run of a user's experiment a reason to show a paper's, unless it has that paper's recipe.
        is_guest = run.protocol != "paper" and any(
            self._is_users(run, one, gaps[one.name]) for one in self._experiments
        )
        fits = {}
        for experiment in self._experiments:
            name, gap = experiment.name, gaps[experiment.name]
            if experiment.built_in:
                barred = self._why_barred(run, experiment, gap, tuning)
                fits[name] = Fit(gap.distance, name in owners and not is_guest, barred, name in owners and is_guest)
            else:  # A user's file may set more than its grid names, so it keeps every run that has the grid's values.
                fits[name] = Fit(gap.distance, gap.has_named_values or least is None or gap.distance <= least)
        return fits

    @staticmethod
    def _is_users(run: Run, experiment: Experiment, gap: _Gap) -> bool:
        if experiment.built_in or unmet(run.settings | {"protocol": run.protocol}, experiment.table.where):
            return False
        return gap.has_named_values and (not experiment.datasets or run.settings["dataset.name"] in experiment.datasets)

    def _foreign_keys(self, run: Run, experiment: Experiment) -> list[str]:
        """Returns the settings that rule a run out of a built-in experiment, however near its grid is."""
        task = run.settings["task.name"]
        if self._tasks.get(experiment.name, task) != task:
            return ["task.name"]
        if experiment.tuning_seeds and run.settings["seed"] not in experiment.tuning_seeds:
            return ["seed"]
        return []

    def _why_barred(self, run: Run, experiment: Experiment, gap: _Gap, tuning: str) -> str:
        settings, axes = run.settings, experiment.table.axes
        keys = self._foreign_keys(run, experiment)
        if not keys and experiment.name in self._papers:
            keys = [key for key in _PROBLEM if key in gap.changed and key not in axes]
        if keys:
            return "it has " + " and ".join(f"{key}={as_text(settings[key])}" for key in keys)
        if tuning and not experiment.tuning_seeds:
            return f"it served to choose settings in {tuning}"
        lacking = [axis for axis in axes if axis not in ("method", "protocol", *settings)]
        return f"it has no {lacking[0]}" if lacking else ""

    def _as_cell(self, planned: Settings) -> _Cell:
        method = self._method(planned) if "loss.name" in planned else None
        others = {key: one for key, one in planned.items() if key != "dataset.name" and not self._method.owns(key)}
        return _Cell(method, planned.get("dataset.name"), others)

    def _gaps(self, run: Run) -> dict[str, _Gap]:
        """Returns the gap to each experiment's nearest cell. Runs that differ only in seed share the work."""
        settings = run.settings | {"protocol": run.protocol}
        values = {key: settings[key] for key in self._keys if key in settings and has_effect(settings, key)}
        method, dataset, task = self._method(settings), settings["dataset.name"], settings["task.name"]
        signature = (method, dataset, task, run.protocol, scalar(values))
        if signature in self._known_gaps:
            return self._known_gaps[signature]
        usual = defaults_of(settings)
        if task in self._loss_of_task:  # It is the loss that chooses the task.
            usual = usual | self._options.usual_run(dataset, self._loss_of_task[task], run.protocol)
        unusual = {key for key, value in values.items() if key != "protocol" and usual.get(key, value) != value}

        def gap_to(cell: _Cell, is_built_in: bool) -> _Gap:
            differing = departures(settings, cell.settings)
            unnamed = unusual - cell.settings.keys()
            if "noise.kind" in cell.settings:  # A kind of noise brings its own rate.
                unnamed -= {"noise.rate"}
            is_other_method = cell.method not in (None, method)
            # A data set of the papers belongs to the grids that name it. Any other, such as your own, to all alike.
            on_other_data = is_built_in and dataset in self._papers_datasets and cell.dataset != dataset
            distance = Distance(len(differing | unnamed) + is_other_method, on_other_data)
            return _Gap(distance, differing | unnamed, not differing and not is_other_method)

        gaps = {}
        for one in self._experiments:
            cells = self._cells.get((one.name, run.protocol)) or self._cells[one.name, ""]
            found = [gap_to(cell, one.built_in) for cell in cells]
            nearest = min(found, key=lambda gap: gap.distance)
            gaps[one.name] = nearest._replace(has_named_values=any(gap.has_named_values for gap in found))
        self._known_gaps[signature] = gaps
        return gaps
