"""What an experiment's file declares: its runs, its table and its claims."""

import difflib
import fnmatch
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from seqdraw.errors import UserError
from seqdraw.papers.printed import PrintedScore
from seqdraw.papers.recipes import METHOD_GROUPS, is_ours, locked_keys
from seqdraw.report.methods import as_text
from seqdraw.report.options import Settings
from seqdraw.runs.name import defaults_of

Conditions = dict[str, Any]  # a value for each key, or a list of which any will do


@dataclass(frozen=True)
class Plot:
    x: str  # a setting, or `epoch` for learning curves
    label: str = ""
    log: bool = False
    methods: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    metrics: list[str]
    title: str = ""
    file: str = ""
    rows: list[str] = field(default_factory=lambda: ["method"])
    columns: list[str] = field(default_factory=lambda: ["metric"])
    compare: str = ""
    where: Conditions = field(default_factory=dict)
    method_keys: list[str] = field(default_factory=list)
    controls: dict[str, Conditions] = field(default_factory=dict)
    statistics: list[str] = field(default_factory=lambda: ["last"])
    baseline: list[str] = field(default_factory=list)
    select: str = ""
    ranked: bool = False
    plot: Plot | None = None
    notes: list[str] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)

    @cached_property
    def axes(self) -> list[str]:
        return [axis for axis in map(setting_key, (*self.rows, *self.columns)) if axis != "metric"]

    @cached_property
    def compared(self) -> str:
        """The axis whose values compete. The others are the levels at which they do."""
        named = (axis for axis in self.axes if axis == "method" or axis.endswith(".name"))
        return setting_key(self.compare) if self.compare else next(named, self.axes[0])

    def with_a_plot(self) -> "Table":
        """If it declares none, it gets one along the axis that is likeliest to be a number."""
        along = sorted(self.axes, key=lambda axis: axis == "method" or axis.endswith((".name", ".kind")))
        return self if self.plot or not along else replace(self, plot=Plot(along[0]))

    def control_of(self, settings: Settings) -> str | None:
        """The name under which a run with a recipe of its own stands among the others."""
        return next((name for name, own in self.controls.items() if unmet(settings, {}, [own])), None)

    def shown_metrics(self, known: Iterable[str]) -> list[str]:
        """Those of `metrics` that are `known`, with `*` expanded. `speed/name` is a ratio to that method's."""
        names = sorted(known, key=lambda name: (len(name), name))
        found = [(metric, fnmatch.filter(names, metric.partition("/")[0])) for metric in self.metrics]
        return [*dict.fromkeys(metric if "/" in metric else name for metric, matches in found for name in matches)]


@dataclass(frozen=True)
class Comparison:
    method: list[str]  # of several, the first that has two seeds
    against: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    above: float = 0
    where: Conditions = field(default_factory=dict)
    unless: list[Conditions] = field(default_factory=list)
    statistic: str = "last"
    averaged: bool = False
    only_where_run: bool = False
    never_diverges: bool = False


@dataclass(frozen=True)
class Claim:
    text: str
    compare: list[Comparison]
    source: str = "yours"
    test: str = ""


@dataclass(frozen=True)
class Experiment:
    name: str
    table: Table
    source: str  # what an error calls it
    planned: list[Settings] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    printed: list[PrintedScore] = field(default_factory=list)
    built_in: bool = False
    planned_runs: list[Settings] = field(default_factory=list)  # `planned`, once for each seed
    planned_under: dict[str, list[Settings]] = field(default_factory=dict)  # by a protocol that replaces axes

    @property
    def title(self) -> str:
        return self.table.title or self.name

    @property
    def file(self) -> str:
        return self.table.file or self.name

    @property
    def datasets(self) -> list[str]:
        return [*dict.fromkeys(one["dataset.name"] for one in self.planned if "dataset.name" in one)]

    def label(self, value: Any, dataset: str) -> str:
        """Returns the name that is printed. Beside a paper's scores, a method that we add to the paper's is marked."""
        name = as_text(value)
        is_marked = self.built_in and is_ours(name.partition(" ")[0]) and self.has_printed_scores(dataset)
        return self.table.names.get(name, f"{name} [ours]" if is_marked else name)

    def has_printed_scores(self, dataset: str) -> bool:
        return any(score.settings.get("dataset.name", dataset) == dataset for score in self.printed)

    @cached_property
    def tuning_seeds(self) -> set[int]:
        """The seeds of a table that shows only validation scores. Its runs choose settings, so no test may use them."""
        is_tuning = all(metric.startswith("val_") for metric in self.table.metrics)
        return {one["seed"] for one in self.planned_runs} if is_tuning else set()

    @cached_property
    def parallel_methods(self) -> dict[str, list[str]]:
        """The options that its grids vary and its table has no axis for, so that each gets a table of its own."""
        if "method" in self.table.axes:
            return {}
        keys = [f"{group}.name" for group in METHOD_GROUPS if f"{group}.name" not in self.table.axes]
        planned = {key: [*dict.fromkeys(one[key] for one in self.planned if key in one)] for key in keys}
        return {key: names for key, names in planned.items() if len(names) > 1}

    def check_keys(self, settings: Iterable[str], metrics: Iterable[str]) -> None:
        """A key that is mistyped would match every run, and a metric none."""
        table, comparisons = self.table, [one for claim in self.claims for one in claim.compare]
        if not table.axes or len(set(table.axes)) < len(table.axes):
            raise UserError(f"{self.source}: rows and columns need a setting, and each only once. Try loss and noise.")
        check_names(self.source, "row or column", [table.compared], table.axes)
        if not all(isinstance(own, dict) for own in table.controls.values()):
            raise UserError(f"{self.source}: a control has no settings. Write it as NAME: {{optimizer: ridge}}.")
        conditions = [table.where, *(side for one in comparisons for side in (one.where, *one.unless))]
        keys = [*table.axes, *table.method_keys, *(key for side in conditions for key in side)]
        keys += [key for score in self.printed for key in score.settings]
        keys += [table.plot.x] if table.plot and table.plot.x != "epoch" else []
        known = {
            "method",
            "protocol",
            *settings,
            *locked_keys(),
            *defaults_of({}),
            *(table.method_keys if self.built_in else ()),
            *(key for one in self.planned for key in one),
        }
        check_names(self.source, "setting", map(setting_key, keys), known)
        metrics = set(metrics)
        if metrics and not self.built_in:
            names = [*table.metrics, table.select, *(name for one in comparisons for name in one.metrics)]
            names += [score.metric for score in self.printed]
            check_names(
                self.source, "metric", [one.partition("/")[0] for one in names if one and "*" not in one], metrics
            )

    def check_printed_names(self, values: Iterable[Any]) -> None:
        """Two rows of one name would be shown as one."""
        names, known = self.table.names, {*map(as_text, values)}
        check_names(self.source, "row or column", names, known)
        for value, name in names.items():
            if not isinstance(name, str) or not name.strip():
                raise UserError(f"{self.source}: table.names gives {value} the name {name!r}. Write text, in quotes.")
            if others := sorted(one for one in known - {value} if names.get(one, one) == name):
                raise UserError(f"{self.source}: table.names calls both {value} and {others[0]} {name}. Rename one.")

    def check_values(self, values: Mapping[str, list[Any]], compared: Iterable[str]) -> None:
        """What its claims, a CSV beside it and `compared` name must be among the `values` of an axis."""
        named = [name for claim in self.claims for one in claim.compare for name in (*one.method, *one.against)]
        own_scores = self.printed if Path(self.source).with_suffix(".csv").is_file() else []
        for axis, found in values.items():
            names = [*named, *compared] if axis == self.table.compared else []
            for score in own_scores:
                settings = {setting_key(key, value): value for key, value in score.settings.items()}
                if axis not in settings:
                    raise UserError(f"{self.source}: its printed scores have no column {axis}. Add one to the CSV.")
                names.append(as_text(settings[axis]))
            if found:
                check_names(self.source, axis, names, map(as_text, found))


def check_names(source: object, kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    choices = sorted(set(known))
    for name in names:
        if name not in choices:
            close = difflib.get_close_matches(name, choices, n=1, cutoff=0.75)
            fix = f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices)}."
            raise UserError(f"{source}: there is no {kind} {name}. {fix}")


def setting_key(key: str, value: Any = 0) -> str:
    """The stored setting that a key of the command line chooses: `loss` is `loss.name`."""
    key = key.lstrip("+")
    if key == "noise":
        return "noise.kind" if isinstance(listed(value)[0], str) else "noise.rate"
    return key if "." in key or key in ("seed", "tag", "data", "protocol", "method", "metric") else f"{key}.name"


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) and value else [value]


def unmet(settings: Settings, where: Conditions, unless: Iterable[Conditions] = ()) -> list[str]:
    """Why a run is not among those meant. As on the command line, a key applies to the runs that have it."""
    wanted, *barred = ({setting_key(key, one): listed(one) for key, one in side.items()} for side in (where, *unless))
    keys = [key for key, values in wanted.items() if settings.get(key, values[0]) not in values]
    met = (side for side in barred if all(key in settings and settings[key] in side[key] for key in side))
    return keys + [key for side in met for key in side]
