"""Reads the text and MATLAB files that list a data set's images, however they were saved."""

import csv
import re
import zlib
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from seqdraw.errors import UserError
from seqdraw.files import read_text

Row = TypeVar("Row")
Key = TypeVar("Key", bound=Hashable)
_DELIMITER = re.compile("[,;\t]")


def numbered_rows(
    path: Path,
    form: str,
    parse: Callable[[list[str]], Row],
    header: str = "",
    delimited: bool = False,
    text: str | None = None,
) -> dict[int, Row]:
    """Each line by its number, parsed into the fields that `form` names. The last field may hold spaces.

    Fields are split at white space, or if `delimited` or in a `.csv` at commas, semicolons or tabs. Blank lines,
    comments and a line with `header` in a field are skipped. `parse` raises ValueError for a bad row.
    `text` is the file's content, if the caller has decoded it.
    """
    width, rows = len(form.split()), {}
    for number, line in enumerate((read_text(path) if text is None else text).splitlines(), 1):
        line = line.strip().lstrip("\ufeff")
        if not line.strip(",;\t ") or line.startswith(("#", "sep=")):
            continue
        in_cells = (delimited or path.suffix == ".csv") and _DELIMITER.search(line)
        fields = _csv_fields(line, in_cells[0]) if in_cells else line.split(None, width - 1)
        if header and header.lower() in (field.lower().replace(" ", "") for field in fields):
            continue
        try:
            if len(fields) < width:
                raise ValueError
            rows[number] = parse(fields)
        except (ValueError, LookupError):
            raise UserError(f"{path}, line {number}: {line[:80]!r} is not `{form}`. Mend that line.") from None
    if not rows:
        raise UserError(f"{path} has no rows of `{form}`. Restore it from the data set's archive.")
    return rows


def by_key(path: Path, rows: dict[int, tuple[Key, Row]]) -> dict[Key, tuple[Row, int]]:
    """Each key's value and line. A row may be repeated, but not contradicted."""
    keyed: dict[Key, tuple[Row, int]] = {}
    for line, (key, value) in rows.items():
        first, first_line = keyed.setdefault(key, (value, line))
        if first != value:
            raise UserError(
                f"{path}, line {line}: {key} is repeated with {value}, but line {first_line} has {first}. "
                "Mend or remove one of the two."
            )
    return keyed


def _csv_fields(line: str, delimiter: str) -> list[str]:
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def listed_path(field: str) -> str:
    return field.strip().replace("\\", "/")


def read_records(path: Path, variable: str, *fields: str) -> list[tuple[Any, ...]]:
    """Some fields of a struct array in a `.mat` file."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        records = loadmat(path)[variable].ravel()
        return [tuple(record[field].item() for field in fields) for record in records]
    except (KeyError, ValueError, IndexError, TypeError, OSError, MatReadError, zlib.error) as error:
        raise UserError(
            f"{path} has no readable {variable} with {', '.join(fields)} ({error}). Get it again."
        ) from None


def read_names(path: Path, variable: str) -> list[str]:
    """A cell array of text in a `.mat` file. Empty if it is not there: names are not needed to train."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        return [str(name.item()) for name in loadmat(str(path), variable_names=[variable])[variable].ravel()]
    except (KeyError, ValueError, TypeError, OSError, MatReadError, zlib.error):
        return []
