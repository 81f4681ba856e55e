"""Reads the experiments' files, with the composer and the expander of grids that training uses."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from seqdraw.config.grids import grid_points
from seqdraw.config.overrides import Point, parse
from seqdraw.config.schema import flattened
from seqdraw.errors import UserError
from seqdraw.papers.catalogue import printed_tables
from seqdraw.papers.printed import printed_scores
from seqdraw.papers.recipes import METHOD_GROUPS
from seqdraw.paths import config_dir
from seqdraw.report.declared import built, read_yaml
from seqdraw.report.experiments import Claim, Conditions, Experiment, Table, check_names, listed, setting_key
from seqdraw.report.methods import Namer
from seqdraw.report.options import Options, Settings
from seqdraw.report.statistics import STATISTICS
from seqdraw.runs.name import defaults_of

_REPORT_FILES = ("runs", "claims", "tables", "pivot", "agreement")
_REMOVED_KEYS = ("unless", "only_with", "every_method", "largest", "min_rows")


@dataclass(frozen=True)
class _File:
    grids: list[Conditions] = field(default_factory=list)
    table: Table | None = None
    claims: list[Claim] = field(default_factory=list)


def read_experiments(options: Options) -> list[Experiment]:
    """Those with a table: a user's, the papers' in their order, and then ours."""
    roots = (config_dir(), *options.config_dirs)
    files = {path.stem: path for root in roots for path in root.glob("experiment/[!.]*.yaml")}
    protocols = options.protocols()
    experiments = filter(None, (_read(path, options, protocols) for path in files.values()))
    places = {name: place for place, name in enumerate(printed_tables())}
    return sorted(experiments, key=lambda one: (one.built_in, places.get(one.name, len(places)), one.title))


def _read(path: Path, options: Options, protocols: set[str]) -> Experiment | None:
    built_in = path.parents[1] == config_dir()
    content, common = _composed(path, options, built_in)
    for key in _REMOVED_KEYS:
        if isinstance(content.get("table"), dict) and key in content["table"]:
            raise UserError(
                f"{path}: there is no key table.{key}, because a table's runs are those that match its grids. "
                "Remove it, and name the runs in grids or narrow them with table.where."
            )
    declared = built(_File, {key: value for key, value in content.items() if key not in protocols}, str(path))
    table = declared.table
    if table is None:
        if declared.claims:
            raise UserError(f"{path} has claims and no table, whose runs they would compare. Add a table.")
        return None
    if table.file and not table.file.replace("-", "_").isidentifier():
        raise UserError(f"{path}: table.file={table.file} is no plain name. Use letters, digits and _.")
    if (table.file or path.stem) in _REPORT_FILES:
        raise UserError(f"{path}: the report has another file of that name. Set table.file to one of your own.")
    comparisons = [one for claim in declared.claims for one in claim.compare]
    if not all(one.never_diverges or (one.against and one.metrics) for one in comparisons):
        raise UserError(f"{path}: a claim compares nothing. Give it against and metrics, or never_diverges: true.")
    check_names(path, "statistic", [*table.statistics, *(one.statistic for one in comparisons)], ["last", *STATISTICS])
    table = table if built_in else table.with_a_plot()
    method = Namer("method", options, extra=table.method_keys)

    def cells(grids: list[Conditions]) -> list[Settings]:
        seedless = [{key: values for key, values in grid.items() if key != "seed"} for grid in grids]
        return [_completed(common | _as_settings(point), method) for point in grid_points({"grids": seedless})]

    runs = [
        cell | {"seed": seed}
        for grid in declared.grids
        for cell in cells([grid])
        for seed in listed(grid.get("seed", 0))
    ]
    under = {}
    for protocol in protocols & content.keys():
        block = built(dict, content[protocol], str(path), protocol)
        axes = {key: values for key, values in block.items() if key != "controls"}
        under[protocol] = cells([grid | axes for grid in declared.grids])
    planned, printed = cells(declared.grids), printed_scores(path)
    return Experiment(path.stem, table, str(path), planned, declared.claims, printed, built_in, runs, under)


def _composed(path: Path, options: Options, built_in: bool) -> tuple[dict[str, Any], Settings]:
    """The experiment's own keys, and the data set and the method that its `defaults` choose for all its runs."""
    content, is_global = read_yaml(path)
    own = built(dict, (content.get("experiment") or {}) if is_global else content, str(path))
    if "defaults" not in content:  # There is nothing to compose.
        return own, {}
    try:
        tree = options.tree({"experiment": path.stem}, built_in)
    except (UserError, yaml.YAMLError, UnicodeError) as error:
        if "table" not in own:  # It may need a plug-in that is not installed, and has nothing to report.
            return {}, {}
        raise UserError(f"{path}: {error}") from None
    usual, chosen = flattened(options.tree({}, built_in=True)), flattened(tree)
    keys = ("dataset.name", *(f"{group}.name" for group in METHOD_GROUPS))
    return tree.get("experiment") or {}, {key: chosen[key] for key in keys if chosen.get(key) != usual.get(key)}


def _as_settings(point: Point) -> Settings:
    """`sampler=none` and `algorithm=none` leave no setting in a run."""
    values = {key: _parsed(text) for key, text in point.items() if not (key in METHOD_GROUPS and text == "none")}
    return {setting_key(key, value): value for key, value in values.items()}


@cache
def _parsed(text: str) -> Any:
    return parse(f"key={text}").value()


def _completed(point: Settings, method: Namer) -> Settings:
    """With its method's usual settings. A key that a known method lacks does not apply to it."""
    usual = method.usual_settings(point)
    known = {*usual, *defaults_of(usual), *method.extra, *(f"{group}.name" for group in METHOD_GROUPS)}
    lacking = {key for key in point if usual and method.owns(key)} - known
    return usual | {key: value for key, value in point.items() if key not in lacking}
