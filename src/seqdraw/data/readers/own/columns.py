"""Works out which column of a table is which: by the typed heading, else by a usual one, else by what it holds."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from seqdraw.data.disk.listing import is_image
from seqdraw.data.phrases import some
from seqdraw.data.readers.own import ambiguities
from seqdraw.data.readers.own.names import composed, split_role
from seqdraw.errors import UserError

# Headings of a split column of true and false, with the split that each of the two means.
_FLAGS = {
    **dict.fromkeys(("isvalid", "isval"), ("val", "train")),
    "istest": ("test", "train"),
    **dict.fromkeys(("istrain", "istrainingimage"), ("train", "test")),
}
# The usual headings, as `_plain` gives them. One of an earlier group wins.
_HEADINGS = {
    "path": (
        "path filepath imagepath imgpath",
        "file filename imagefile imagefilename imagename imgname fname",
        "image img photo picture",
        "imageid imgid",
        "id name",
    ),
    "group": (),
    "query": ("isquery",),
    "gallery": ("isgallery",),
    "split": ("split", " ".join(["subset set partition usage phase", *_FLAGS])),
    "label": ("label labels", "class classname labelname category target species breed"),
}
_TRUTHS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), True) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "no"), False
)


class Columns(NamedTuple):
    places: dict[str, int]  # by role
    classes: list[int]  # in place of a label, a column of 0 and 1 for each class


def truth(cell: str) -> bool | None:
    return _TRUTHS.get(cell.casefold())


def role_in_column(heading: str, value: str) -> str | None:
    """Whether a value of the split column means "train", "val" or "test"."""
    flag = truth(value)
    if _plain(heading) in _FLAGS and flag is not None:
        if_true, if_false = _FLAGS[_plain(heading)]
        return if_true if flag else if_false
    return split_role(value, strict=True)


def matches(role: str, headings: Sequence[str], typed: str | None) -> list[int]:
    if typed is not None and composed(typed) in headings:
        return [place for place, heading in enumerate(headings) if heading == composed(typed)]
    groups = [group.split() for group in _HEADINGS[role]] if typed is None else [[_plain(composed(typed))]]
    found = ([place for place, heading in enumerate(headings) if _plain(heading) in group] for group in groups)
    return next(filter(None, found), [])


def find_columns(
    file: Path, headings: list[str], body: Sequence[tuple[int, Sequence[str]]], typed: dict[str, str | None]
) -> Columns:
    values = [Counter(cells[place] for _, cells in body if cells[place]) for place in range(len(headings))]
    places: dict[str, int] = {}
    for role in sorted(_HEADINGS, key=lambda role: typed.get(role) is None):
        if role == "split" and typed.get(role) == "none":
            continue
        free = [place for place in range(len(headings)) if place not in places.values() and values[place]]
        found = [place for place in matches(role, headings, typed.get(role)) if place not in places.values()]
        if typed.get(role) is None:
            found = _by_content(role, found, free, headings, values, len(body))
        if role == "label" and not found and typed.get(role) is None:
            classes = [place for place in free if all(truth(value) is not None for value in values[place])]
            if len(classes) > 1:
                return _unambiguous(file, Columns(places, classes), headings, body, values, typed)
        if len(found) == 1:
            places[role] = found[0]
        elif found or role in ("path", "label") or typed.get(role) is not None:
            problem = f"several columns that could be the {role}" if found else f"no column {typed.get(role) or role!r}"
            choices = some([headings[place] for place in found] or headings, 12)
            fix = "Keep one of" if role in ("query", "gallery") else f"Set dataset.{role}_column to one of"
            raise UserError(f"{file} has {problem} for its rows from line {body[0][0]} on. {fix}: {choices}.")
    return _unambiguous(file, Columns(places, []), headings, body, values, typed)


def _unambiguous(
    file: Path,
    columns: Columns,
    headings: list[str],
    body: Sequence[tuple[int, Sequence[str]]],
    values: list[Counter[str]],
    typed: dict[str, str | None],
) -> Columns:
    unused = [place for place in range(len(headings)) if place not in {*columns.places.values(), *columns.classes}]
    label = columns.places.get("label")
    if "split" not in columns.places and typed.get("split") is None:
        for place in unused:
            if label is None or not values[place].keys() <= values[label].keys():  # A class may be called `train`.
                ambiguities.refuse_unused_split(file, headings[place], values[place])
    if label is not None and typed.get("label") is None:
        flags = [place for place in (label, *unused) if set(map(truth, values[place])) == {True, False}]
        is_one_hot = all(sum(bool(truth(cells[place])) for place in flags) == 1 for _, cells in body)
        # With two such columns, the label and its opposite make the same two classes.
        if label in flags and len(flags) > 2 and is_one_hot:
            ambiguities.refuse_label_among_flags(file, headings[label], [headings[place] for place in flags[1:]])
    return columns


def _by_content(
    role: str, named: list[int], free: list[int], headings: list[str], values: list[Counter[str]], rows: int
) -> list[int]:
    """`named` are the columns with a usual heading."""
    if role == "path":
        images = [place for place in free if any(map(is_image, values[place]))]
        return [place for place in named if place in images] or images or named
    if role == "label":
        is_row_number = len(free) == 1 and len(values[free[0]]) == rows
        return named or (free if len(free) == 1 and not is_row_number else [])
    filled = [place for place in named if place in free]
    if role == "split" and not filled:
        labels = matches("label", headings, None)
        return [place for place in free if place not in labels and _holds_splits(values[place])]
    return filled


def _holds_splits(values: Counter[str]) -> bool:
    """A few other values are slips, which are refused later with their line. A class may be called `train` too."""
    roles: Counter[str | None] = Counter()
    for value, count in values.items():
        roles[split_role(value, strict=True)] += count
    share = 1 - roles[None] / values.total()
    if roles["train"] and (roles["test"] or roles["val"]):
        return share >= 0.5
    return len(values) > 1 and roles["train"] / values.total() >= 0.9


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())
