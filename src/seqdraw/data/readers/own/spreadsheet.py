"""Reads the paths, labels and splits of a table, as a spreadsheet or a person saves it. Every cell stays text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from seqdraw.data.disk.listing import IMAGE_SUFFIXES, is_image
from seqdraw.data.phrases import counted, some
from seqdraw.data.readers.own.columns import Columns, find_columns, matches, truth
from seqdraw.data.readers.own.names import composed
from seqdraw.data.readers.own.text import own_text
from seqdraw.errors import UserError

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t|"
_TOP_ROWS = 100
_PATH_FIRST = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})) +(.+)", re.IGNORECASE)
# Tuples, which the garbage collector stops visiting. With lists it takes a fifth of the time for a long table.
_Cells = tuple[str, ...]
_Line = tuple[int, _Cells]


class Row(NamedTuple):
    line: int
    path: str
    label: str
    split: str | None  # None if the table has no such column
    group: str | None = None
    is_query: bool = False
    is_gallery: bool = False


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    columns: dict[str, str]  # the heading of the path, the label and perhaps the split
    notes: list[str]


def read_sheet(file: Path, typed: dict[str, str | None], encoding: str | None = None) -> Sheet:
    """`typed` has the headings that the user gave for "path", "label", "split" and "group". Others are worked out."""
    text = own_text(file, encoding)
    delimiter = max(_DELIMITERS, key=lambda delimiter: _fit(text, delimiter, typed))
    spaced = None if _fit(text, delimiter, typed)[0] else _parted_by_spaces(text, delimiter)
    lines = spaced or list(_lines(file, text, delimiter))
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
    columns = find_columns(file, headings, body, typed)
    rows = [_row(file, line, cells, columns, headings) for line, cells in body]
    if broken := next((row for row in rows if "\n" in row.path or "\n" in row.label), None):
        raise UserError(f"{file}, line {broken.line}: a cell runs over several lines. Close its quote, or mend it.")
    notes = []
    if skipped := sorted([*titles, *comments]):
        notes.append(f"Left out {counted(len(skipped), 'title or comment line')} of {file}: line {some(skipped)}.")
    used = {*columns.places.values(), *columns.classes}
    if unused := [name for place, name in enumerate(headings) if place not in used]:
        notes.append(f"Columns of {file} that are not used: {some(unused, 8)}.")
    named = {role: headings[place] for role, place in columns.places.items()}
    return Sheet(rows, {"label": some([headings[place] for place in columns.classes])} | named, notes)


def _row(file: Path, line: int, cells: _Cells, columns: Columns, headings: list[str]) -> Row:
    own = {role: cells[place] for role, place in columns.places.items()}
    if columns.classes:
        marked = [headings[place] for place in columns.classes if truth(cells[place])]
        if len(marked) > 1:
            raise UserError(f"{file}, line {line}: the image is marked as {some(marked)}. Give it one class.")
        own["label"] = marked[0] if marked else ""
    flags = [own.get(role, "") for role in ("query", "gallery")]
    for flag in flags:
        if flag and truth(flag) is None:
            raise UserError(f"{file}, line {line}: {flag!r} marks a query or the gallery. Write true or false.")
    label = own["label"].replace("\N{NO-BREAK SPACE}", " ")
    return Row(line, own["path"], label, own.get("split"), own.get("group"), *(bool(truth(flag)) for flag in flags))


def _parted_by_spaces(text: str, delimiter: str) -> list[_Line] | None:
    """The lines of a list such as Caffe's, `cats/one.jpg 0`. None for any other table."""
    lines = [(number, composed(line.strip())) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    top = [line for _, line in lines[:_TOP_ROWS]]
    if any(_has_image(_trimmed(line.replace('"', "").split(delimiter))) for line in top if delimiter in line):
        return None
    if 2 * sum(bool(_PATH_FIRST.fullmatch(line)) for line in top) < len(top):
        return None
    found = {number: _PATH_FIRST.fullmatch(line) for number, line in lines}
    # What follows the path is several columns only if every row has as many words. Otherwise labels have spaces.
    has_columns = len({len(match[2].split()) for match in found.values() if match}) == 1

    def cells(number: int, line: str) -> _Cells:
        match = found[number]
        if match is None:
            return (line,) if line.startswith("#") or is_image(line) else tuple(line.split())
        return (match[1], *match[2].split()) if has_columns else (match[1], match[2])

    return [(number, cells(number, line)) for number, line in lines]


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


def _has_image(cells: _Cells) -> bool:
    return any(map(is_image, cells))


def _is_header(cells: _Cells, typed: dict[str, str | None]) -> bool:
    return not _has_image(cells) and all(matches(role, cells, typed[role]) for role in ("path", "label"))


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
            "A path and a label are needed, with a comma, a semicolon, a tab or a space between them."
        )
    first = next((place for place in wide if _has_image(top[place][1])), wide[0] + 1)
    return first, top[first - 1][1] if first - 1 in wide else ()
