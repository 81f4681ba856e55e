"""Finds run folders and reads their small files. A checkpoint is never opened."""

import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqdraw.files import FORMAT, read_text

_RUN_FILES = {"run.json", "result.json", "metrics.jsonl", "checkpoint.pt"}
_NUMBERS = ("seed", "noise.rate", "dataset.fraction", "dataset.val_fraction", "dataset.image_size", "trainer.epochs")
_TEXTS = ("task.name", "dataset.name", "model.name", "loss.name", "noise.kind")


@dataclass(frozen=True)
class Run:
    name: str  # its folder, from the folder that was searched
    status: str  # finished, diverged, failed or running
    protocol: str
    synthetic: bool
    partial_data: bool
    settings: dict[str, Any]
    metrics: dict[str, float]
    history: list[dict[str, float]]
    speed: float | None
    hardware: frozenset[str]
    conditions: frozenset[tuple[str, str, int]]  # source digest, precision and devices of each stretch

    @property
    def seed(self) -> int:
        return self.settings["seed"]

    def curve(self, metric: str) -> dict[float, float]:
        return {line["epoch"]: line[metric] for line in self.history if metric in line}


def read_runs(out_dir: Path) -> tuple[list[Run], list[str]]:
    """The runs, and a line for each folder that was skipped."""
    runs, skipped = [], []
    for folder in _run_folders(out_dir):
        name = (folder.relative_to(out_dir) if folder != out_dir else Path(folder.resolve().name)).as_posix()
        name = _printable(name)
        try:
            runs.append(_read(folder, name))
        except KeyError as error:
            skipped.append(f"{name}: damaged, with no {error}")
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            skipped.append(f"{name}: {error}")
    return runs, skipped


def _run_folders(out_dir: Path) -> Iterator[Path]:
    seen = set()
    for folder, subfolders, files in os.walk(out_dir, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in seen
        seen.add(real)
        is_run = bool(_RUN_FILES & set(files))
        # Folders with a dot hold locks, snapshots and the runs that rerun=true set aside.
        visible = sorted(name for name in subfolders if name[0] != "." and name != "__MACOSX")
        subfolders[:] = visible if is_new and not is_run else []
        if is_new and (is_run or not os.access(folder, os.R_OK)):
            yield Path(folder)


def _read(folder: Path, name: str) -> Run:
    record = _parsed(folder / "run.json")[0]
    result: Any = _parsed(folder / "result.json")[0] if (folder / "result.json").exists() else None
    history = _parsed(folder / "metrics.jsonl") if (folder / "metrics.jsonl").exists() else []
    for file in filter(None, (record, result)):
        if file["format"] > FORMAT:
            raise ValueError(f"format {file['format']} is from a later seqdraw; upgrade to read it")
    status = "running" if result is None else result["status"]
    if status not in ("finished", "diverged", "failed", "running") or (status == "finished" and not result["metrics"]):
        raise ValueError(f"result.json is damaged: status {status} with metrics {result['metrics']}")
    settings = {
        key: _printable(value) if isinstance(value, str) else value for key, value in record["settings"].items()
    }
    _numbers({key: settings[key] for key in _NUMBERS})
    texts = [settings["tag"] or "", *(settings[key] for key in _TEXTS)]
    if not all(isinstance(text, str) for text in texts) or not all("epoch" in line for line in history):
        raise ValueError("run.json or metrics.jsonl is damaged")
    finished = result if status == "finished" else {"metrics": {}}
    extras = _numbers(
        {key: finished[key] for key in ("train_loss", "steps_per_second") if finished.get(key) is not None}
    )
    stretches = record["provenance"]["stretches"]
    return Run(
        name=name,
        status=status,
        protocol=str(record["protocol"]),
        synthetic=bool(record["synthetic"]),
        partial_data=bool(record["provenance"]["data"]["partial"]),
        settings=settings,
        speed=extras.pop("steps_per_second", None),
        metrics=_numbers(finished["metrics"]) | extras,
        history=[_numbers(line) for line in history],
        hardware=frozenset(map(_hardware, stretches)),
        conditions=frozenset((part["source_digest"], part["precision"], part["devices"]) for part in stretches),
    )


def _parsed(path: Path) -> list[Any]:
    try:
        text = read_text(path)
        pieces = filter(str.strip, text.split("\n")) if path.suffix == ".jsonl" else [text]
        return [json.loads(piece) for piece in pieces]
    except OSError as error:
        raise ValueError(f"cannot read {path.name} ({error.strerror})") from None
    except json.JSONDecodeError:
        raise ValueError(f"{path.name} is damaged") from None


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    for key, value in values.items():
        if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
            raise ValueError(f"damaged: {key} is {value!r}, not a number")
    return values


def _printable(text: str) -> str:
    """One line that can be encoded, whatever bytes a folder's name or a tag holds."""
    return "".join(character if character.isprintable() else " " for character in text)


def _hardware(stretch: dict[str, Any]) -> str:
    threads = [f"{stretch['threads']} threads"] if stretch["threads"] else []
    compiled = ["compiled"] if stretch["compiled"] else []
    return ", ".join([f"{stretch['devices']} x {stretch['hardware']}", *threads, stretch["precision"], *compiled])
