"""Reads the files that `noise.file` names. No code in them runs."""

import csv
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from seqdraw.data.images import Array
from seqdraw.errors import UserError
from seqdraw.files import read_text

# Leaves room for a row of thirds that was saved with three digits.
_SUM_TOLERANCE = 2e-3


def read_transitions(file: str, classes: int) -> Array:
    """A row for each true class, with the chance of each label."""
    path = Path(file).expanduser()
    rows = _array_rows(path) if path.suffix.lower() == ".npy" else _text_rows(path)
    for number, (place, row) in enumerate(rows.items()):
        if len(row) != classes or number == classes:
            raise UserError(
                f"{path}, {place}: this is row {number + 1}, of {len(row)} numbers, and there are {classes} classes. "
                f"Give {classes} rows of {classes}, with no headings."
            )
        if not (min(row) >= 0 and abs(sum(row) - 1) <= _SUM_TOLERANCE):
            raise UserError(
                f"{path}, {place}: row {number + 1} sums to {sum(row):g}, and its least entry is {min(row):g}. "
                "Give each true class a row of chances that sum to 1."
            )
    if len(rows) < classes:
        raise UserError(f"{path} has no row {len(rows) + 1}, and there are {classes} classes. Give a row for each.")
    return np.array(list(rows.values()))


def _array_rows(path: Path) -> dict[str, list[float]]:
    try:
        array = np.atleast_2d(np.load(path, allow_pickle=False)).astype(float)
    except (OSError, ValueError, EOFError, TypeError) as error:
        raise UserError(f"{path} is no array of numbers ({error}). Save the matrix with numpy.save.") from None
    return {f"index {index}": row.ravel().tolist() for index, row in enumerate(array)}


def _text_rows(path: Path) -> dict[str, list[float]]:
    rows = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        # A `#` starts a comment, unless it starts a spreadsheet's error.
        if not line.strip(",;\t\"' ") or re.match(r'[" ]*(sep=|#(?![A-Z/0]+[!?]|N/A))', line):
            continue
        # Beside semicolons or tabs, a comma is a decimal one.
        delimiter = next((mark for mark in ";\t|," if mark in line), " ")
        cells = next(csv.reader([line.strip().rstrip(delimiter)], delimiter=delimiter, skipinitialspace=True))
        try:
            rows[f"line {number}"] = [float(cell.replace(",", ".")) for cell in cells]
        except ValueError:
            raise UserError(
                f"{path}, line {number}: {line[:60]!r} is not a row of numbers. Remove any heading."
            ) from None
    return rows


def read_human_labels(file: str) -> tuple[Array, Array]:
    """The true and the crowd's label of each training image, from CIFAR-100N's `CIFAR-100_human.pt`."""
    import torch

    path, rebuild = Path(file).expanduser(), np.zeros(1).__reduce__()[0]
    arrays: list[Any] = [np.ndarray, np.dtype, rebuild, (rebuild, "numpy.core.multiarray._reconstruct")]
    arrays += [type(np.dtype(code)) for code in np.typecodes["AllInteger"]]
    try:
        with torch.serialization.safe_globals(arrays):
            stored = torch.load(path, weights_only=True)
        clean, noisy = np.array([stored["clean_label"], stored["noisy_label"]], np.int64)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, TypeError, ValueError):
        raise UserError(
            f"{path} is damaged, or has no clean_label and noisy_label. "
            "Set noise.file to CIFAR-100_human.pt, from github.com/UCSC-REAL/cifar-10-100n."
        ) from None
    return clean, noisy
