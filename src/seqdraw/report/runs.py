"""Checks the stored runs, and puts them all in one data frame."""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from seqdraw.errors import UserError
from seqdraw.files import FORMAT
from seqdraw.report.methods import scalar
from seqdraw.report.options import Settings
from seqdraw.report.stored import Stored, find_runs
from seqdraw.runs.name import with_defaults

log = logging.getLogger(__name__)
STATUSES = ("finished", "diverged", "running", "failed")
SPEED = "steps_per_second"
_NUMBERS = ("seed", "noise.rate", "dataset.fraction", "dataset.val_fraction", "dataset.image_size", "trainer.epochs")
_TEXTS = ("task.name", "dataset.name", "model.name", "loss.name", "noise.kind")


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    place: str  # under the folder that was searched
    status: str
    protocol: str
    synthetic: bool
    partial_data: bool
    settings: Settings
    metrics: dict[str, float]
    hardware: str
    conditions: frozenset[tuple[str, str, int]]  # source digest, precision and devices, for each time it started
    stored: Stored
    lower_is_better: frozenset[str] = frozenset()  # of its metrics

    @property
    def has_ended(self) -> bool:
        """Whether training it again would skip it."""
        return self.status in ("finished", "diverged")

    @property
    def stops_early(self) -> bool:
        return self.settings.get("trainer.patience") is not None

    def curve(self, metric: str) -> dict[float, float]:
        history = self.stored["history"]
        pairs = zip(history.get("epoch", ()), history.get(metric, ()), strict=False)
        return {epoch: value for epoch, value in pairs if value is not None}


def load_runs(out_dir: str | Path) -> pd.DataFrame:
    """A row for every run under `out_dir`, with a column for each setting and metric: the content of runs.csv."""
    return as_frame(read_runs(Path(out_dir).expanduser())[0]).infer_objects()


def read_runs(out_dir: Path) -> tuple[list[Run], list[str]]:
    """The runs, and a line for each that is damaged."""
    runs, skipped = [], []
    for place, read in find_runs(out_dir):
        try:
            runs.append(_checked(read(), _printable(place)))
        except (LookupError, ValueError, TypeError, AttributeError, OverflowError) as error:
            cause = f"damaged, with no {error}" if isinstance(error, KeyError) else error
            skipped.append(_printable(f"{place}: {cause}"))
            log.warning("Skipped %s", skipped[-1])
    if not runs and not skipped:
        raise UserError(f"{out_dir} holds no runs. Name the out_dir of your runs, or train some first.")
    _add_defaults_of_other_classes(runs)
    _tell_copies_apart(runs)
    return runs, skipped


def _add_defaults_of_other_classes(runs: list[Run]) -> None:
    """Gives all runs of a user's or a library's class each argument that one of them sets or has another default for.

    The report imports no such class, so the defaults are those that the runs recorded.
    """
    by_class = defaultdict(list)
    for run in runs:
        for key in [key for key in run.settings if key.endswith("._target_")]:
            by_class[key.removesuffix("_target_"), str(run.settings[key])].append(run)
    for (prefix, _), peers in by_class.items():
        recorded = [run.stored["run"]["defaults"] for run in peers]
        for key in {key for defaults in recorded for key in defaults if key.startswith(prefix)}:
            values = [defaults[key] for defaults in recorded if key in defaults]
            if any(key in run.settings for run in peers) or any(value != values[0] for value in values):
                for run, defaults in zip(peers, recorded, strict=True):
                    run.settings.setdefault(key, defaults.get(key, values[0]))


def _tell_copies_apart(runs: list[Run]) -> None:
    """Files can change and keep their sizes, which the name of the data may miss and the checksum does not."""
    checksums = {run: run.stored["run"]["provenance"]["data"].get("checksum") for run in runs}
    by_name = defaultdict(set)
    for run in runs:
        by_name[run.settings["data"]].add(checksums[run])
    for run in runs:
        if len(by_name[run.settings["data"]] - {None}) > 1:
            run.settings["data"] += f"-{checksums[run]}"


def as_frame(runs: list[Run]) -> pd.DataFrame:
    facts = ["place", "status", "protocol", "synthetic", "partial_data", "hardware"]
    rows = [
        {"run": run.name, **{fact: getattr(run, fact) for fact in facts}, **run.metrics}
        | {key: scalar(value) for key, value in run.settings.items()}
        for run in runs
    ]
    settings, metrics = {key for run in runs for key in run.settings}, {key for run in runs for key in run.metrics}
    return pd.DataFrame(rows, columns=["run", *facts, *sorted(metrics - settings), *sorted(settings)], dtype=object)


def _checked(stored: Stored, place: str) -> Run:
    record, history = stored["run"], stored["history"]
    result: Any = {"status": "running"} if stored["result"] is None else stored["result"]
    if (version := max(record["format"], result.get("format", 0))) > FORMAT:
        raise ValueError(f"format {version} is from a later seqdraw; upgrade to read it")
    if (status := result["status"]) not in STATUSES or (status == "finished" and not result["metrics"]):
        raise ValueError(f"result.json is damaged: status {status} with metrics {result['metrics']}")
    settings = {key: _printable(one) if isinstance(one, str) else one for key, one in record["settings"].items()}
    metrics: dict[str, float] = {}
    if status == "finished":
        metrics = {key: result[key] for key in ("train_loss", SPEED) if result.get(key) is not None} | result["metrics"]
    numbers: list[Any] = [*((key, settings[key]) for key in _NUMBERS), *metrics.items()]
    numbers += [(key, value) for key, values in history.items() for value in values if value is not None]
    for key, value in numbers:
        if type(value) not in (int, float) or not math.isfinite(value):
            raise ValueError(f"damaged: {key} is {value!r}, not a number")
    texts = [settings["tag"] or "", *(settings[key] for key in _TEXTS)]
    if not all(isinstance(text, str) for text in texts) or (history and None in history["epoch"]):
        raise ValueError("run.json or metrics.jsonl is damaged")
    if not isinstance(record["defaults"], dict):
        raise ValueError("run.json is damaged")
    starts = record["provenance"]["stretches"]
    return Run(
        name=_printable(stored["name"]),
        place=place,
        status=status,
        protocol=str(record["protocol"]),
        synthetic=bool(record["synthetic"]),
        partial_data=bool(record["provenance"]["data"]["partial"]),
        settings=with_defaults(settings),
        metrics=metrics,
        hardware="; ".join(sorted(set(map(_hardware, starts)))),
        conditions=frozenset((start["source_digest"], start["precision"], start["devices"]) for start in starts),
        stored=stored,
        lower_is_better=frozenset(result.get("lower_is_better", ())),
    )


def _printable(text: str) -> str:
    """One line that can be encoded, whatever bytes a folder's name or a tag holds."""
    return text if text.isprintable() else "".join(one if one.isprintable() else " " for one in text)


def _hardware(start: dict[str, Any]) -> str:
    threads = [f"{start['threads']} threads"] if start["threads"] else []
    compiled = ["compiled"] if start["compiled"] else []
    return ", ".join([f"{start['devices']} x {start['hardware']}", *threads, start["precision"], *compiled])
