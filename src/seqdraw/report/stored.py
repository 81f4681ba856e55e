"""Runs on disk: a folder each, or a line each in a packed .jsonl file. A checkpoint is never opened."""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from seqdraw.errors import UserError
from seqdraw.files import read_text, write_text
from seqdraw.migrate.records import upgraded_record

_RUN_FILES = {"run.json", "result.json", "metrics.jsonl", "checkpoint.pt"}
# `name`, `run` (run.json), `result` (what result.json adds to it) and `history` (metrics.jsonl by column).
Stored = dict[str, Any]


def find_runs(out_dir: Path) -> Iterator[tuple[str, Callable[[], Stored]]]:
    """Each run's place under `out_dir`, and its reader, which raises ValueError if it is damaged."""
    if out_dir.suffix == ".jsonl" and out_dir.is_file():
        yield from _packed(out_dir, out_dir.name)
        return
    if not out_dir.is_dir():
        raise UserError(f"{out_dir} is not a folder. Name the out_dir of your runs, such as runs or results.")
    seen, closed = set(), list[OSError]()
    for folder, subfolders, files in os.walk(out_dir, onerror=closed.append, followlinks=True):
        real, place = os.path.realpath(folder), Path(folder).relative_to(out_dir)
        if real in seen:
            subfolders.clear()
        elif _RUN_FILES & set(files):
            subfolders.clear()
            yield place.as_posix() if place.name else Path(real).name, partial(_of_folder, Path(folder))
        else:
            # Folders with a dot hold locks, snapshots and the runs that rerun=true set aside.
            subfolders[:] = sorted(name for name in subfolders if name[0] != "." and name != "__MACOSX")
            for name in sorted(files):
                if name.endswith(".jsonl") and name[0] != ".":
                    yield from _packed(Path(folder, name), (place / name).as_posix())
        seen.add(real)
    yield from ((error.filename, partial(_of_folder, Path(error.filename))) for error in closed)


def pack(runs: list[Stored], file: Path, speeds: bool = True) -> int:
    """Adds `runs` to `file`, replacing lines of the same name. Returns how many it then holds."""
    if file.suffix != ".jsonl":
        raise UserError(f"The report would not find {file}. Give --pack a name that ends in .jsonl.")
    try:
        present = [read() for _, read in _packed(file, "")] if file.exists() else []
        merged = {run["name"]: run for run in present}
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{file} holds more than packed runs. Mend it, or give --pack another file.") from None
    for run in runs:
        merged[run["name"]] = run if speeds else run | {"result": run["result"] | {"steps_per_second": None}}
    file.parent.mkdir(parents=True, exist_ok=True)
    write_text(file, "".join(json.dumps(merged[name], separators=(",", ":")) + "\n" for name in sorted(merged)))
    return len(merged)


def _packed(file: Path, place: str) -> Iterator[tuple[str, Callable[[], Stored]]]:
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if line.strip():
            yield f"{place}, line {number}", partial(_of_line, line)


def _of_line(line: str) -> Stored:
    stored = _parsed(line, "the line")
    return stored | {"run": upgraded_record(stored["run"])}


def _of_folder(folder: Path) -> Stored:
    def read(name: str) -> list[Any]:
        try:
            text = read_text(folder / name)
        except OSError as error:
            raise ValueError(f"cannot read {name} ({error.strerror})") from None
        pieces = text.split("\n") if name.endswith(".jsonl") else [text]
        return [_parsed(piece, name) for piece in pieces if piece.strip()]

    run, result = read("run.json")[0], None
    if (folder / "result.json").exists():
        result = {key: value for key, value in read("result.json")[0].items() if (key, value) not in run.items()}
    run = upgraded_record(run, folder)
    lines = read("metrics.jsonl") if (folder / "metrics.jsonl").exists() else []
    names = dict.fromkeys(name for line in lines for name in line)
    history = {name: [line.get(name) for line in lines] for name in names}
    return {"name": folder.resolve().name, "run": run, "result": result, "history": history}


def _parsed(text: str, name: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise ValueError(f"{name} is damaged") from None
