"""Reads and checks what an experiment's file declares: its runs, its table and its claims."""

import difflib
import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from seqdraw.errors import UserError
from seqdraw.papers import STATISTICS
from seqdraw.papers.declared import built, read_yaml
from seqdraw.papers.methods import Namer, Options, Settings, spelled
from seqdraw.papers.printed import Figure, printed_figures
from seqdraw.papers.recipes import locked_keys
from seqdraw.settings import config_dir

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
    unless: list[Conditions] = field(default_factory=list)
    only_with: Conditions = field(default_factory=dict)
    method_keys: list[str] = field(default_factory=list)
    every_method: bool = False
    largest: str = ""
    min_rows: int = 1
    statistics: list[str] = field(default_factory=lambda: ["last"])
    baseline: list[str] = field(default_factory=list)
    select: str = ""
    ranked: bool = False
    plot: Plot | None = None
    notes: list[str] = field(default_factory=list)

    @cached_property
    def axes(self) -> list[str]:
        return [axis for axis in map(setting_key, (*self.rows, *self.columns)) if axis != "metric"]

    @cached_property
    def compared(self) -> str:
        """The axis whose values compete. The others are the levels at which they do."""
        named = (axis for axis in self.axes if axis == "method" or axis.endswith(".name"))
        return setting_key(self.compare) if self.compare else next(named, self.axes[0])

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
class _File:
    grids: list[Conditions] = field(default_factory=list)
    reduced: Conditions = field(default_factory=dict)
    features: Conditions = field(default_factory=dict)
    table: Table | None = None
    claims: list[Claim] = field(default_factory=list)


@dataclass(frozen=True)
class Experiment:
    name: str
    table: Table
    source: str  # what an error calls it
    planned: list[Settings] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    printed: list[Figure] = field(default_factory=list)
    shipped: bool = False

    @property
    def title(self) -> str:
        return self.table.title or self.name

    @property
    def file(self) -> str:
        return self.table.file or self.name

    @property
    def datasets(self) -> list[str]:
        return [*dict.fromkeys(one["dataset.name"] for one in self.planned if "dataset.name" in one)]

    def check_keys(self, settings: Iterable[str], metrics: Iterable[str]) -> None:
        """A key that is mistyped would match every run, and a metric none."""
        table, comparisons = self.table, [one for claim in self.claims for one in claim.compare]
        if not table.axes or len(set(table.axes)) < len(table.axes):
            raise UserError(f"{self.source}: rows and columns need a setting, and each only once. Try loss and noise.")
        check_names(self.source, "row or column", [table.compared], table.axes)
        conditions = [table.where, table.only_with, *table.unless]
        conditions += [side for one in comparisons for side in (one.where, *one.unless)]
        keys = [*table.axes, *table.method_keys, table.largest, *(key for side in conditions for key in side)]
        keys += [key for figure in self.printed for key in figure.settings]
        keys += [table.plot.x] if table.plot and table.plot.x != "epoch" else []
        known = {"method", "protocol", *settings, *locked_keys(), *(key for one in self.planned for key in one)}
        check_names(self.source, "setting", map(setting_key, filter(None, keys)), known)
        if not self.shipped and (metrics := set(metrics)):
            names = [*table.metrics, table.select, *(name for one in comparisons for name in one.metrics)]
            names += [figure.metric for figure in self.printed]
            check_names(
                self.source, "metric", [one.partition("/")[0] for one in names if one and "*" not in one], metrics
            )

    def check_values(self, values: Mapping[str, list[Any]], compared: Iterable[str]) -> None:
        """What its claims, a CSV beside it and `compared` name must be among the `values` of an axis."""
        named = [name for claim in self.claims for one in claim.compare for name in (*one.method, *one.against)]
        for axis, found in values.items():
            names = [*named, *compared] * (axis == self.table.compared)
            for figure in self.printed if Path(self.source).with_suffix(".csv").is_file() else ():
                settings = {setting_key(key, value): value for key, value in figure.settings.items()}
                if axis not in settings:
                    raise UserError(f"{self.source}: its printed figures have no column {axis}. Add one to the CSV.")
                names.append(spelled(settings[axis]))
            if found:
                check_names(self.source, axis, names, map(spelled, found))


def read_experiments(options: Options, config_dirs: Sequence[Path] = ()) -> list[Experiment]:
    """Those with a table. A user's file replaces ours of the same name."""
    for folder in config_dirs:
        if not folder.is_dir():
            raise UserError(f"--config-dir {folder} is not a folder. Name the one that holds experiment/.")
    files = {path.stem: path for root in (config_dir(), *config_dirs) for path in root.glob("experiment/[!.]*.yaml")}
    experiments = filter(None, (_read(path, options) for path in files.values()))
    return sorted(experiments, key=lambda experiment: (experiment.shipped, experiment.title))


def _read(path: Path, options: Options) -> Experiment | None:
    content, is_global = read_yaml(path)
    declared = built(_File, content.get("experiment", {}) if is_global else content, str(path))
    if (table := declared.table) is None:
        if declared.claims:
            raise UserError(f"{path} has claims and no table, whose runs they would compare. Add a table.")
        return None
    if table.file and not table.file.replace("-", "_").isidentifier():
        raise UserError(f"{path}: table.file={table.file} is no plain name. Use letters, digits and _.")
    if (table.file or path.stem) in ("runs", "claims", "tables", "pivot"):
        raise UserError(f"{path}: the report has another file of that name. Set table.file to one of your own.")
    comparisons = [one for claim in declared.claims for one in claim.compare]
    if not all(one.never_diverges or (one.against and one.metrics) for one in comparisons):
        raise UserError(f"{path}: a claim compares nothing. Give it against and metrics, or never_diverges: true.")
    check_names(path, "statistic", [*table.statistics, *(one.statistic for one in comparisons)], ["last", *STATISTICS])
    points = [
        {setting_key(key, value): value for key, value in zip(grid, values, strict=True)}
        for grid in ({key: one for key, one in grid.items() if key != "seed"} for grid in declared.grids)
        for values in product(*map(listed, grid.values()))
    ]
    planned = [_completed(point, options, table.method_keys) for point in points]
    shipped = path.parents[1] == config_dir()
    return Experiment(path.stem, table, str(path), planned, declared.claims, printed_figures(path), shipped)


def _completed(point: Settings, options: Options, method_keys: list[str]) -> Settings:
    """With its method's usual settings. A key that a known method lacks does not apply to it."""
    method = Namer("method", options, extra=method_keys)
    usual = method.usual_settings(point)
    lacking = {key for key in point if usual and method.owns(key)} - {*usual, *method_keys}
    return usual | {key: value for key, value in point.items() if key not in lacking}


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
