"""Sorts runs into studies: sets that differ only in method, seed and a table's axis, and so may be compared."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqdraw.report.methods import method_of, spelled
from seqdraw.report.runs import Run

FULL = "full size"
_STATUS_ORDER = ("finished", "diverged", "running", "failed")
_ALWAYS_NAMED = ("model.name", "trainer.epochs")
# Named unless they have this value.
_USUAL = {"dataset.fraction": 1, "dataset.max_classes": None, "noise.rate": 0, "tag": None}


@dataclass
class Study:
    dataset: str
    size: str = FULL  # or reduced, custom, synthetic
    shared: dict[str, Any] = field(default_factory=dict)
    axis: str | None = None
    cells: dict[tuple[str, Any], dict[int, Run]] = field(default_factory=dict)  # by method, level and seed
    title: str = ""

    @property
    def is_full(self) -> bool:
        return self.size == FULL

    @property
    def family(self) -> tuple[str, str]:
        """Studies of one family differ only in `shared`."""
        return self.dataset, self.size

    @property
    def runs(self) -> list[Run]:
        return [run for cell in self.cells.values() for run in cell.values()]

    def at(self, method: str, level: Any = None) -> list[Run]:
        return list(self.cells.get((method, level), {}).values())

    def methods(self, expected: Sequence[str] = ()) -> list[str]:
        """Those expected, and then any other that ran."""
        return [*expected, *sorted({method for method, _ in self.cells} - set(expected))]

    def levels(self, expected: Sequence[float] = ()) -> list[float]:
        return sorted({level for _, level in self.cells} | set(expected))

    def add(self, run: Run) -> None:
        """A seed counts once, though it was copied or ran again with another evaluation interval."""
        cell = self.cells.setdefault((method_of(run), self.axis and run.settings[self.axis]), {})
        cell[run.seed] = min(cell.get(run.seed, run), run, key=lambda one: _STATUS_ORDER.index(one.status))


def size_of(run: Run) -> str:
    return "synthetic" if run.synthetic else FULL if run.protocol == "paper" else run.protocol


def studies_of(runs: Iterable[Run], datasets: Sequence[str] = (), axis: str | None = None) -> list[Study]:
    """Full-size studies come first. Each of the paper's `datasets` has one, with no runs if there are none."""
    alike = defaultdict(list)
    for run in runs:
        alike[size_of(run), json.dumps(_shared(run, axis), sort_keys=True)].append(run)
    studies = []
    for (size, _), members in sorted(alike.items()):
        for variant in sorted({_variant(run) for run in members} - {()}) or [()]:
            shared = _shared(members[0], axis) | ({variant[0]: variant[1]} if variant else {})
            studies.append(study := Study(shared["dataset.name"], size, shared, axis))
            for run in members:
                if _variant(run) in (variant, ()):
                    study.add(run)
    # A lone cell beside a real table is a run of another table, or a trial.
    tabled = {study.family for study in studies if len(study.cells) > 1}
    studies = [one for one in studies if one.is_full or len(one.cells) > 1 or one.family not in tabled]
    done = {study.dataset for study in studies if study.is_full}
    studies += [Study(dataset, axis=axis) for dataset in datasets if dataset not in done]
    for study in studies:
        study.title = _title(study, [other for other in studies if other.family == study.family])
    order = {name: place for place, name in enumerate(datasets)}
    return sorted(studies, key=lambda one: (not one.is_full, order.get(one.dataset, len(order)), -len(one.runs)))


def _shared(run: Run, axis: str | None) -> dict[str, Any]:
    return {
        key: value
        for key, value in run.settings.items()
        if key not in (axis, "seed", "trainer.eval_every", "noise.kind") and not key.startswith(("loss.", "sampler."))
    } | ({"loss.k": run.settings.get("loss.k", 5)} if run.settings["task.name"] == "classification" else {})


def _variant(run: Run) -> tuple[str, str] | tuple[()]:
    """A shared setting that some runs lack. Clean labels serve either noise, and a heuristic any interval."""
    if "sampler.interval" in run.settings:
        return "sampler.interval", str(run.settings["sampler.interval"])
    return ("noise.kind", run.settings["noise.kind"]) if run.settings["noise.rate"] else ()


def _title(study: Study, siblings: list[Study]) -> str:
    """Enough to tell the study from the paper's recipe and from its siblings."""
    shared = study.shared
    keys = [key for key in _USUAL if shared.get(key, _USUAL[key]) != _USUAL[key]]
    if not study.is_full:
        keys = [*_ALWAYS_NAMED, *keys]
        keys += ["dataset.image_size"] * (
            shared["dataset.image_size"] != 32 or study.dataset not in ("cifar100", "demo")
        )
        keys += ["noise.kind"] * (shared.get("noise.kind") == "symmetric")
    keys += [key for key, value in shared.items() if any(other.shared.get(key, value) != value for other in siblings)]
    details = [spelled(key, shared[key]) for key in dict.fromkeys(keys)]
    details += ["a partial copy of the data"] * any(run.partial_data for run in study.runs)
    return f"{study.dataset}, {study.size}" + (f": {', '.join(details)}" if details else "")
