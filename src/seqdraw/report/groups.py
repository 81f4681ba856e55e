"""Sorts a table's runs into groups that differ only in seed and along its axes, and so may be compared."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from seqdraw.papers.recipes import METHOD_GROUPS, is_ours
from seqdraw.report.experiments import Experiment, Table, unmet
from seqdraw.report.matching import Fit
from seqdraw.report.methods import OPTIONAL_KEYS, Namer, as_text, has_effect, heading, scalar
from seqdraw.report.options import Options, Settings
from seqdraw.report.runs import STATUSES, Run
from seqdraw.runs.completion import follows_a_paper

FULL, CUSTOM, SYNTHETIC = "full size", "custom", "synthetic"
SIZES = (FULL, "laptop", "features", "reduced", CUSTOM, SYNTHETIC)
_PROBLEM = ("dataset", "noise", "task", "data", "tag", *OPTIONAL_KEYS)  # what `select` never chooses
_INTERVAL = "trainer.eval_every"
# A run that lacks one of these, or on which it has no effect, stands beside runs with any value of it.
_OPTIONAL = (*OPTIONAL_KEYS, _INTERVAL, "noise.validation", "trainer.ema_warmup")
_VAGUE = ("data", "noise.file")  # these name a group only if nothing else does
Position = tuple[Any, ...]  # a value for each of the table's axes
Reasons = dict[Run, str]  # why each run is left out


@dataclass(eq=False)
class Group:
    shared: Settings
    size: str = FULL
    runs: list[Run] = field(default_factory=list)
    cells: dict[Position, list[Run]] = field(default_factory=dict)  # the planned ones too, though empty
    examples: dict[Position, Settings] = field(default_factory=dict)
    namers: dict[str, Namer] = field(default_factory=dict)
    title: str = ""
    method: str = ""  # if its runs all have the same

    @property
    def dataset(self) -> str:
        return self.shared.get("dataset.name", "all data")

    @property
    def task(self) -> str | None:
        return self.shared.get("task.name")

    @property
    def is_frozen(self) -> bool:
        return bool(self.runs) and all(run.settings.get("model.frozen") for run in self.runs)

    @property
    def has_ended_runs(self) -> bool:
        return any(run.has_ended for run in self.runs)

    @property
    def family(self) -> tuple[str, str]:
        return self.dataset, self.size

    @property
    def details(self) -> str:
        """What a reader needs to picture these runs."""
        keys = ["model.name", "trainer.epochs", "dataset.image_size", "dataset.fraction", "dataset.max_classes"]
        keys += ["loss.k", "noise.rate", "noise.kind"]
        parts = [self.method, *(f"{key}={self.shared[key]}" for key in keys if self.shared.get(key))]
        if any(run.partial_data for run in self.runs):
            parts.append("a partial or altered copy of the data")
        return ", ".join(filter(None, parts))

    def lower_is_better(self, metric: str) -> bool:
        return any(metric in run.lower_is_better for run in self.runs)

    def position_of(self, settings: Settings, table: Table) -> Position:
        named = {axis: namer.plain if table.select else namer for axis, namer in self.namers.items()}
        position = tuple(named[axis](settings) if axis in named else scalar(settings.get(axis)) for axis in table.axes)
        if control := table.control_of(settings):
            position = tuple(
                control if axis == table.compared else one for axis, one in zip(table.axes, position, strict=True)
            )
        return position

    def place(self, settings: Settings, table: Table) -> list[Run]:
        """Returns the cell of a run with these settings, which it adds if need be."""
        position = self.position_of(settings, table)
        self.examples.setdefault(position, settings)
        return self.cells.setdefault(position, [])


def grouped(
    experiment: Experiment, runs: list[Run], fits: Mapping[Run, Fit], options: Options
) -> tuple[list[Group], Reasons]:
    """Returns the groups, full size first, and why each other run is left out. Without grids there are no `fits`.

    A group needs one run that is the experiment's own. The runs that compare with it then fill its other cells.
    """
    table, method = experiment.table, Namer("method", options)
    reasons: Reasons = {}
    controls, candidates = list[Run](), list[Run]()
    for run in runs:
        settings = run.settings | {"protocol": run.protocol}
        if keys := unmet(settings, table.where):
            reasons[run] = "it has " + " and ".join(f"{key}={as_text(settings[key])}" for key in keys)
        elif fits and fits[run].barred:
            reasons[run] = fits[run].barred
        elif table.control_of(settings):
            controls.append(run)
            reasons[run] = "it is a control, and no other run has its data and its network"
        else:
            candidates.append(run)
            reasons[run] = "it is nearer to the grid of another experiment"
    own = {run for run in candidates if not fits or fits[run].is_own}
    guests = {run for run in candidates if fits and fits[run].is_guest}
    found = [*_comparable(candidates, table, options)] if own else []
    covered = {run for _, typical, members in found if own.intersection(typical) for run in members}
    groups = []
    for shared, typical, members in found:
        if own.intersection(typical) or own.intersection(members) - covered:
            covered.update(members)
            beside = [run for run in controls if _stands_beside(run, shared)]
            group = Group(shared)
            _fill(group, members + beside, own.union(beside, guests), experiment, options, reasons)
            group.size = _size_of_group(group, typical)
            groups.append(group)
    groups = _worth_showing(groups, experiment, reasons)
    done = {group.dataset for group in groups if group.size == FULL}
    datasets = experiment.datasets
    for dataset in datasets:
        if dataset not in done and "dataset.name" not in table.axes:
            groups.append(Group({"dataset.name": dataset}))
            _fill(groups[-1], [], set(), experiment, options, reasons)
    for group in groups:
        siblings = [other for other in groups if other.family == group.family]
        changes = _distinction(group, siblings, always=experiment.parallel_methods)
        words = ", ".join(f"{heading(key)} {as_text(value)}" for key, value in changes.items())
        group.title = f"{group.dataset}, {group.size}" + (f" ({words})" if words else "")
        group.method = method(group.shared) if "loss.name" in group.shared else ""
    shown = {run for group in groups for run in group.runs}
    order = {name: place for place, name in enumerate(datasets)}
    groups.sort(key=lambda one: (SIZES.index(one.size), order.get(one.dataset, len(order)), -len(one.runs), one.title))
    return groups, {run: why for run, why in reasons.items() if run not in shown}


def _stands_beside(control: Run, shared: Settings) -> bool:
    """Whether it has a group's data, labels and network."""
    network = ("model.name", "model.weights", "model.frozen")
    keys = [key for key in shared if key in (*_PROBLEM, *network) or key.partition(".")[0] in _PROBLEM]
    return all(control.settings.get(key) == shared[key] for key in keys)


def size_of(run: Run, apart_from: Collection[str] = ()) -> str:
    if run.synthetic:
        return SYNTHETIC
    if follows_a_paper(run.settings, apart_from) and not run.partial_data:
        return FULL
    return run.protocol if run.protocol in SIZES else CUSTOM


def _namers(table: Table, options: Options, peers: list[Settings]) -> dict[str, Namer]:
    return {
        axis: Namer(axis, options, peers, table.method_keys if axis == table.compared else [], table.axes, table.ranked)
        for axis in table.axes
        if axis == "method" or axis.endswith(".name")
    }


def _comparable(runs: list[Run], table: Table, options: Options) -> Iterator[tuple[Settings, list[Run], list[Run]]]:
    """Yields the settings that some runs share, the runs that have them all, and every run that compares with those."""
    namers = _namers(table, options, []).values()
    keys = [
        key
        for key in sorted({key for run in runs for key in run.settings})
        if key not in ("seed", *table.axes)
        and not any(namer.owns(key) for namer in namers)
        and (not table.select or key in _PROBLEM or key.partition(".")[0] in _PROBLEM)
    ]
    optional, required = [key for key in keys if key in _OPTIONAL], [key for key in keys if key not in _OPTIONAL]
    sets = defaultdict(list)
    for run in runs:
        sets[tuple(scalar(run.settings.get(key)) for key in required)].append(run)
    for alike in sets.values():
        held = {run: _in_effect(run.settings, optional) for run in alike}
        variants = dict.fromkeys(held.values())
        for variant in (one for one in variants if not any(one < other for other in variants)):
            typical = [run for run in alike if held[run] == variant]
            shared = {key: typical[0].settings[key] for key in required if key in typical[0].settings}
            yield shared | dict(variant), typical, [run for run in alike if held[run] <= variant]


def _in_effect(settings: Settings, keys: list[str]) -> frozenset[tuple[str, Any]]:
    return frozenset((key, settings[key]) for key in keys if key in settings and has_effect(settings, key))


def _fill(
    group: Group, members: list[Run], own: set[Run], experiment: Experiment, options: Options, reasons: Reasons
) -> None:
    """Adds the planned cells and the runs. A method that the grids lack joins only if it has a run among `own`."""
    table = experiment.table
    planned = [] if table.ranked and members else experiment.planned  # Trials differ by protocol.
    peers = [run.settings for run in members if not table.control_of(run.settings)]
    group.namers = _namers(table, options, peers + planned)
    for settings in planned:
        if all(("loss.name" if axis == "method" else axis) in settings for axis in table.axes):
            group.place(settings, table)
    order = {position: number for number, position in enumerate(group.cells)}
    positions = {run: group.position_of(run.settings | {"protocol": run.protocol}, table) for run in members}
    axis = table.axes.index(table.compared)
    compared = {position[axis] for position in group.cells} | {positions[run][axis] for run in members if run in own}
    if experiment.printed:  # What we add to a paper's methods stands in its tables, if it has its usual settings.
        names = {as_text(position[axis]) for position in positions.values()}
        compared |= {name for name in names if is_ours(name.partition(" ")[0]) and "(" not in name}
    members = [run for run in members if positions[run][axis] in compared]
    # A seed counts once, though it was copied or ran again with another evaluation interval.
    first: dict[Any, Run] = {}
    for run in sorted(members, key=lambda one: (STATUSES.index(one.status), one.settings.get("trainer.eval_every", 0))):
        group.examples.setdefault(positions[run], run.settings)
        twin = first.setdefault((positions[run], run.settings["seed"], table.select and trial_of(run)), run)
        if twin is run:
            group.cells.setdefault(positions[run], []).append(run)
            group.runs.append(run)
        else:
            reasons[run] = f"it repeats {twin.place}"
    group.cells = dict(
        sorted(group.cells.items(), key=lambda one: (order.get(one[0], len(order)), *map(as_text, one[0])))
    )


def _size_of_group(group: Group, runs: list[Run]) -> str:
    """A method that the table names by its changes may have any, and still be full size."""
    methods = [namer for namer in group.namers.values() if set(namer.groups) <= set(METHOD_GROUPS)]
    sizes = {size_of(run, [key for one in methods for key in filter(one.owns, run.settings)]) for run in runs}
    return min(sizes, key=SIZES.index)


def trial_of(run: Run) -> tuple[tuple[str, Any], ...]:
    """Its settings, less those in which its repeats differ."""
    repeats = ("seed",) if run.stops_early else ("seed", _INTERVAL)
    return tuple((key, scalar(one)) for key, one in sorted(run.settings.items()) if key not in repeats)


def _worth_showing(groups: list[Group], experiment: Experiment, reasons: Reasons) -> list[Group]:
    table, kept = experiment.table, []
    filled = {group: [position for position, runs in group.cells.items() if runs] for group in groups}
    for group in groups:
        siblings = [other for other in groups if other.family == group.family]
        main = max(siblings, key=lambda other: len(filled[other]))
        scored = {metric for run in group.runs for metric in run.metrics}
        why = ""
        if scored and not (table.select in scored if table.select else table.shown_metrics(scored)):
            why = f"it has no {table.select or table.metrics[0]}"
        # A lone cell beside a real table is a trial of some setting, and a search would add a table for each.
        elif experiment.planned and group.size != FULL and len(filled[group]) == 1 < len(filled[main]):
            changes = ", ".join(f"{key}={as_text(one)}" for key, one in _distinction(group, [main]).items())
            why = f"it alone has {changes}"
        kept += [] if why else [group]
        reasons |= {run: why for run in group.runs if why}
    return kept


def _distinction(group: Group, others: list[Group], always: Collection[str] = ()) -> Settings:
    """The few settings that tell `group` from each of the others."""
    chosen = {key: group.shared[key] for key in ("tag", *always) if group.shared.get(key)}
    keys = {key for one in (group, *others) for key in one.shared}
    vague = {*_VAGUE, *(key for key in keys if "_target_" in key)}
    if group.shared.get("noise.kind") in (None, "superclass"):
        vague.add("noise.kind")
    for key in sorted(keys, key=lambda key: (not key.endswith(".name"), key in vague, key)):
        others = [one for one in others if all(one.shared.get(name) == value for name, value in chosen.items())]
        if any(one.shared.get(key) != group.shared.get(key) for one in others):
            chosen[key] = group.shared.get(key)
    return chosen
