"""Reads the paths, labels and splits of a table, as a spreadsheet or a person saves it. Every cell stays text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from seqdraw.data.listing import is_image
from seqdraw.data.names import composed, split_role
from seqdraw.data.phrases import counted, some
from seqdraw.errors import UserError
from seqdraw.files import read_text

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t|"
_TOP_ROWS = 100
# The usual headings, as `_plain` gives them. One of an earlier group wins.
_HEADINGS = {
    "path": (
        "path filepath imagepath imgpath",
        "file filename imagefile imagefilename imagename imgname fname",
        "image img photo picture",
        "imageid imgid",
        "id name",
    ),
    "label": ("label labels", "class classname labelname category target species breed"),
    "split": ("split", "subset set partition usage phase isvalid isval istest istrain istrainingimage"),
}
_SPLIT_SETS = ({"train", "test"}, {"train", "val"}, {"train", "val", "test"})
# Tuples, which the garbage collector stops visiting. With lists it takes a fifth of the time for a long table.
_Cells = tuple[str, ...]
_Line = tuple[int, _Cells]


class Row(NamedTuple):
    line: int
    path: str
    label: str
    split: str | None  # None if the table has no such column


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    columns: dict[str, str]  # the heading of the path, the label and perhaps the split
    notes: list[str]


def read_sheet(file: Path, typed: dict[str, str | None]) -> Sheet:
    """`typed` has the headings that the user gave for "path", "label" and "split". Others are worked out."""
    text = _text(file)
    delimiter = max(_DELIMITERS, key=lambda delimiter: _fit(text, delimiter, typed))
    lines = list(_lines(file, text, delimiter))
    comments = [line for line, cells in lines if _is_comment(cells)]
    lines = [(line, cells) for line, cells in lines if not _is_comment(cells)]
    if not lines:
        raise UserError(f"{file} has no rows. Give it a heading such as `path,label`, and a row for each image.")
    start, header = _header(file, lines[:_TOP_ROWS], typed)
    titles = [line for line, _ in lines[: start - bool(header)]]
    body = [(line, cells) for line, cells in lines[start:] if cells != header]
    if not body:
        raise UserError(f"{file} has no rows under its heading. Add a row for each image.")
    # A column without a heading goes by its number.
    width = len(header or max((cells for _, cells in body[:_TOP_ROWS]), key=len))
    headings = [name or str(place) for place, name in enumerate(header or [""] * width, 1)]
    for line, cells in body:
        if len(cells) > width:
            raise UserError(
                f"{file}, line {line}: {len(cells)} cells under {width} headings. "
                f"Put quotes around a cell that has {delimiter!r} in it, or add the heading."
            )
    body = [(line, cells + ("",) * (width - len(cells))) for line, cells in body]
    places = _columns(file, headings, body, typed)
    path, label, split = places["path"], places["label"], places.get("split")
    rows = [
        Row(line, cells[path], cells[label].replace("\N{NO-BREAK SPACE}", " "), None if split is None else cells[split])
        for line, cells in body
    ]
    if broken := next((row for row in rows if "\n" in row.path or "\n" in row.label), None):
        raise UserError(f"{file}, line {broken.line}: a cell runs over several lines. Close its quote, or mend it.")
    notes = []
    if skipped := sorted([*titles, *comments]):
        notes.append(f"Left out {counted(len(skipped), 'title or comment line')} of {file}: line {some(skipped)}.")
    if unused := [name for place, name in enumerate(headings) if place not in places.values()]:
        notes.append(f"Columns of {file} that are not used: {some(unused, 8)}.")
    return Sheet(rows, {role: headings[place] for role, place in places.items()}, notes)


def _text(file: Path) -> str:
    try:
        text = read_text(file)
    except OSError as error:
        raise UserError(f"Cannot read {file} ({error.strerror}). Correct dataset.file.") from None
    if "\0" in text:
        raise UserError(f"{file} is not plain text. Save it as CSV UTF-8, and set dataset.file to that.")
    return text.replace("\ufeff", "")


def _reader(text: str, delimiter: str) -> "Reader":
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def _trimmed(row: Sequence[str]) -> _Cells:
    cells = [composed(cell.strip()) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return tuple(cells)


def _lines(file: Path, text: str, delimiter: str) -> Iterator[_Line]:
    """Those that are not empty."""
    reader, line = _reader(text, delimiter), 1
    try:
        for cells in map(_trimmed, reader):
            if cells and not (line == 1 and cells[0].lower().startswith("sep=")):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{file}, line {line}: {error}. Close the quote that opens there.") from None


def _fit(text: str, delimiter: str, typed: dict[str, str | None]) -> tuple[bool, int, int]:
    """How well a delimiter parts the first rows: into known headings, into images and labels, into anything."""
    try:
        rows = [
            cells for cells in islice(filter(None, map(_trimmed, _reader(text, delimiter))), _TOP_ROWS) if cells[1:]
        ]
    except csv.Error:
        rows = []
    return any(_is_header(cells, typed) for cells in rows), sum(map(_has_image, rows)), len(rows)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _matches(role: str, headings: Sequence[str], typed: str | None) -> list[int]:
    if typed is not None and composed(typed) in headings:
        return [place for place, heading in enumerate(headings) if heading == composed(typed)]
    groups = [group.split() for group in _HEADINGS[role]] if typed is None else [[_plain(composed(typed))]]
    found = ([place for place, heading in enumerate(headings) if _plain(heading) in group] for group in groups)
    return next(filter(None, found), [])


def _has_image(cells: _Cells) -> bool:
    return any(map(is_image, cells))


def _is_header(cells: _Cells, typed: dict[str, str | None]) -> bool:
    return not _has_image(cells) and all(_matches(role, cells, typed[role]) for role in ("path", "label"))


def _is_comment(cells: _Cells) -> bool:
    """A first heading may be `#`, and a first cell a colour such as `#ff0000`."""
    return (
        cells[0].startswith("#") and cells[0] != "#" and not _has_image(cells) and (not cells[1:] or cells[0][1] == " ")
    )


def _header(file: Path, top: list[_Line], typed: dict[str, str | None]) -> tuple[int, _Cells]:
    """Where the images start, and the headings, which are none if the table starts with an image."""
    for place, (_, cells) in enumerate(top):
        if _is_header(cells, typed):
            return place + 1, cells
    wide = [place for place, (_, cells) in enumerate(top) if cells[1:]]
    if not wide:
        raise UserError(
            f"{file}, line {top[0][0]}: {top[0][1][0][:80]!r} is one column. "
            "A path and a label are needed, with a comma, a semicolon or a tab between them."
        )
    first = next((place for place in wide if _has_image(top[place][1])), wide[0] + 1)
    return first, top[first - 1][1] if first - 1 in wide else ()


def _columns(file: Path, headings: list[str], body: list[_Line], typed: dict[str, str | None]) -> dict[str, int]:
    """By the typed heading, else by a usual one, else by what the cells hold."""
    values = [{cells[place] for _, cells in body} - {""} for place in range(len(headings))]
    places: dict[str, int] = {}
    for role in sorted(("path", "split", "label"), key=lambda role: typed[role] is None):
        if role == "split" and typed[role] == "none":
            continue
        free = [place for place in range(len(headings)) if place not in places.values() and values[place]]
        found = [place for place in _matches(role, headings, typed[role]) if place not in places.values()]
        if typed[role] is None:
            if role == "path":
                images = [place for place in free if any(map(is_image, values[place]))]
                found = [place for place in found if place in images] or images or found
            elif role == "split":
                found = [place for place in found if place in free] or [
                    place
                    for place in free
                    if {split_role(value, strict=True) for value in values[place]} in _SPLIT_SETS
                    and place not in _matches("label", headings, None)
                ]
            else:
                # A row number is no label.
                found = found or (free if len(free) == 1 and len(values[free[0]]) < len(body) else [])
        if len(found) == 1:
            places[role] = found[0]
        elif found or role != "split" or typed[role] is not None:
            doubt = f"several columns that could be the {role}" if found else f"no column {typed[role] or role!r}"
            choices = some([headings[place] for place in found] or headings, 12)
            raise UserError(
                f"{file} has {doubt} for its rows from line {body[0][0]} on. "
                f"Set dataset.{role}_column to one of: {choices}."
            )
    return places
