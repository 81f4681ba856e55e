"""Refuses a table that would train, but perhaps not on what it means. Each message names the key that settles it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from seqdraw.data.phrases import some
from seqdraw.data.readers.own.names import split_role
from seqdraw.errors import Ambiguous

_MOST_SPLIT_VALUES = 5
_SEPARATOR = re.compile(r"\s*[,;|+/&]\s*")
_SENTINEL = re.compile(r"-(9+|100)([.,]0+)?")


def refuse_unused_split(file: Path, heading: str, values: Counter[str]) -> None:
    """For a column that is not used, in a table with no split."""
    if len(values) <= _MOST_SPLIT_VALUES and any(split_role(value, strict=True) for value in values):
        raise Ambiguous(
            f"{file} has {some([*map(repr, values)], _MOST_SPLIT_VALUES)} in its column {heading!r}. "
            "If that is the split, name it with dataset.split_column, and mark every row train, val or test. "
            "If not, set dataset.split_column=none.",
            split_column="none",
        )


def refuse_label_among_flags(file: Path, label: str, others: Sequence[str]) -> None:
    raise Ambiguous(
        f"In {file}, each row has one 1 among the columns {some([label, *others], 6)}. If {label!r} alone is the "
        f"label, set dataset.label_column={label}. If each is a class, give {label!r} another heading.",
        label_column=label,
    )


def refuse_marks(file: Path, labels: Collection[str], no_label: Collection[str]) -> None:
    """Spreadsheets name their errors in the user's language, as `#NV`, and some programs write -999 for no value."""
    marks = []
    for is_mark, start in ((lambda label: label[1:].isupper(), "#"), (_SENTINEL.fullmatch, "-")):
        alike = [label for label in labels if label.startswith(start) and label not in no_label]
        if len(alike) < len(labels) - len(no_label) and all(map(is_mark, alike)):
            marks += alike
    if marks:
        raise Ambiguous(
            f"{file} has the label {some([*map(repr, sorted(marks))])}. If that means no label, list it in "
            "dataset.unlabelled, and add dataset.skip_unlabelled=true. If it is a class, set dataset.unlabelled=[].",
            unlabelled=sorted(no_label),
        )


def refuse_several_labels(file: Path, lines: dict[str, int]) -> None:
    """`lines` has the first line of each label."""
    listed = {label: [part.strip("'\" ") for part in _SEPARATOR.split(label.strip("[]"))] for label in lines}
    singles = {parts[0] for parts in listed.values() if len(parts) == 1}
    for label, parts in listed.items():
        # Names such as `black swan` have several words too, but not each of them is a class.
        words = parts if len(parts) > 1 else parts[0].split()
        is_a_list = len(parts) > 1 and (label.startswith("[") or any(sign in label for sign in ";|"))
        if is_a_list or (len(words) > 1 and singles.issuperset(words)):
            raise Ambiguous(
                f"{file}, line {lines[label]}: {label!r} looks like several labels, and an image may have only one. "
                "Give it one, or set dataset.spellings=keep if that is the name of a class.",
                spellings="keep",
            )
