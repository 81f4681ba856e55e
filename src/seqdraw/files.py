"""Writes that a kill or a full disk cannot leave half done, and the one place that turns bytes into text."""

import csv
import errno
import io
import json
import os
import re
import secrets
import site
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, cast

from seqdraw.errors import UserError, WrongEncoding

# Of every file in a run folder. The engine writes it, and the report reads it.
FORMAT = 2
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CLOSED = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EEXIST, errno.EISDIR)


class DiskError(UserError, OSError):
    """A write that the disk refused."""

    def __str__(self) -> str:
        return str(self.args[0])


@contextmanager
def writing(path: Path, key: str = "out_dir") -> Iterator[None]:
    """Turns a full or read-only disk into a message that names `path` and the `key` that moves it."""
    try:
        yield
    except DiskError:
        raise
    except OSError as error:
        if error.errno in _FULL:
            fix = f"Free some space, or set {key} to another disk."
        elif error.errno in _CLOSED and _on_the_way(error.filename, path):
            fix = f"Set {key} to a place that you can write to."
        else:
            raise
        refusal = DiskError(f"Cannot write {path} ({error.strerror}). {fix}")
        refusal.errno, refusal.strerror = error.errno, error.strerror
        raise refusal from None


def _on_the_way(failed: object, path: Path) -> bool:
    """False for a file elsewhere, which was being read."""
    if not isinstance(failed, str | Path):
        return True
    failed, folder = Path(failed).absolute(), path.absolute().parent
    return failed.is_relative_to(folder) or folder.is_relative_to(failed)


@contextmanager
def atomic_write(path: Path, key: str = "out_dir", is_locked: bool = False) -> Iterator[BinaryIO]:
    """`path` keeps its old content until the new is whole and on disk. Of two writers, the later wins.

    Under a lock the temporary file always has one name, so that what a kill leaves is overwritten.
    """
    partial = path.with_name(f".{path.name}.partial" if is_locked else f".{secrets.token_hex(8)}.partial")
    with writing(path, key):
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def check_writable(path: Path, key: str) -> None:
    """Before the work whose result it is to hold. Makes its folder."""
    with writing(path, key):
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()


def write_text(path: Path, text: str, key: str = "out_dir") -> None:
    with atomic_write(path, key) as file:
        file.write(text.encode())


def write_json(path: Path, value: Any, key: str = "out_dir") -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n", key)


def read_text(path: Path, encoding: str | None = None, key: str | None = None) -> str:
    """Decodes the file strictly, as UTF-8 unless `encoding` is given. `key` is the setting that gives it, if any."""
    try:
        return path.read_bytes().decode(encoding or "utf-8-sig")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding or "utf-8", errors="replace")
        line = len(re.split(r"\r\n?|\n", before))
        fix = "Save the file as UTF-8 text, and check that line."
        if key:
            fix += (
                f" If the whole file is in another encoding, name that with {key}: for example cp1252 for "
                "Western Windows, cp932 for Shift-JIS, or utf-16 for Excel's Unicode Text."
            )
        raise WrongEncoding(f"{path}, line {line}: this is not {encoding or 'UTF-8'} text. {fix}") from None


def check_encoding(key: str, encoding: object) -> None:
    try:
        if encoding is not None:
            "".encode(cast(str, encoding))
    except (LookupError, TypeError, ValueError):
        raise UserError(f"{key}={encoding!r} is unknown. Use a name such as cp1252, cp932 or utf-16.") from None


def spreadsheet_text(value: object) -> object:
    """For a CSV cell. A spreadsheet would run such a text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO(newline="")
    csv.writer(text).writerows(map(spreadsheet_text, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def is_weights_file(weights: str) -> bool:
    """Whether `weights` names a file, as opposed to a timm tag."""
    return "/" in weights or "." in weights or Path(weights).is_file()


@cache
def is_installed(path: Path) -> bool:
    """Whether a source file belongs to Python or to an installed package."""
    places = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(path.is_relative_to(place) for place in places)
