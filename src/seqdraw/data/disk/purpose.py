"""Why a data set is being read, which decides how much its reader may download, and which folders are not data.

It is no argument, so it also reaches one of our readers inside a user's own.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

Purpose = Literal["dry_run", "training", "fetch"]
_purpose: ContextVar[Purpose] = ContextVar("purpose", default="training")
_outputs: ContextVar[frozenset[str]] = ContextVar("outputs", default=frozenset())


@contextmanager
def reading_for(*, dry_run: bool, fetch: bool) -> Iterator[None]:
    purpose: Purpose = "training"
    if dry_run:
        purpose = "dry_run"
    elif fetch:
        purpose = "fetch"
    before = _purpose.set(purpose)
    try:
        yield
    finally:
        _purpose.reset(before)


def current_purpose() -> Purpose:
    return _purpose.get()


@contextmanager
def apart_from(outputs: Iterable[Path]) -> Iterator[None]:
    """While it lasts, listings pass over these folders, and over any other `out_dir`."""
    before = _outputs.set(frozenset(map(os.path.realpath, outputs)))
    try:
        yield
    finally:
        _outputs.reset(before)


def is_output(folder: Path) -> bool:
    outputs = _outputs.get()
    return bool(outputs) and (os.path.realpath(folder) in outputs or (folder / ".locks").is_dir())
