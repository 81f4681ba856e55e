"""The user's own images, listed in a table with their labels and perhaps their splits."""

import filecmp
import os
import re
from collections import Counter
from pathlib import Path

from seqdraw.data.images import ImageData
from seqdraw.data.labelled import labelled_data
from seqdraw.data.listed_files import Finder
from seqdraw.data.names import Names, composed, listed, split_role
from seqdraw.data.phrases import counted, some
from seqdraw.data.spreadsheet import Row, read_sheet
from seqdraw.errors import UserError, check_choice

_SAMPLED_ROWS = 200


def read_table(
    data_dir: Path,
    cache_dir: Path,
    file: str | Path = "labels.csv",
    images: str | Path | None = None,
    path_column: str | int | None = None,
    label_column: str | int | None = None,
    split_column: str | int | None = None,
    train: Names = None,
    test: Names = None,
    spellings: str = "refuse",
    skip_unlabelled: bool = False,
) -> ImageData:
    """Tests on the rows marked test, else on those marked val, else on about a fifth of the images.

    `images` is the folder where the paths start. `train` and `test` are values of the split column. `spellings`
    says whether to "merge" or "keep" labels such as `Cat` and `cat`. None means that it is worked out.
    """
    check_choice("dataset.spellings", spellings, ("refuse", "merge", "keep"))
    table = _table_file(data_dir, Path(str(file)).expanduser())
    typed = {"path": path_column, "label": label_column, "split": split_column}
    sheet = read_sheet(table, {role: None if name is None else str(name) for role, name in typed.items()})
    notes = list(sheet.notes)
    rows = _filled(table, sheet.rows, skip_unlabelled, notes)
    sides = _sides(table, rows, listed("dataset.train", train), listed("dataset.test", test), notes)
    finder = _finder(table, data_dir, images, rows)
    found = [finder.find(row.path) for row in rows]
    if unlisted := finder.unlisted(set(filter(None, found))):
        notes.append(f"Left out {counted(len(unlisted), 'image')} beside the others, with no row: {some(unlisted)}.")
    rows = [
        row._replace(path=path) if path and path != row.path else row for row, path in zip(rows, found, strict=True)
    ]
    rows = [row for row in rows if row.split in sides]
    rows = _once_each(table, finder.root, _one_spelling(table, rows, spellings, notes), sides, notes)
    if len({row.label for row in rows if sides[row.split] == "train"}) < 2:
        raise UserError(
            f"{table} has fewer than two classes to train on in its column {sheet.columns['label']!r}. "
            "Add rows, or set dataset.label_column."
        )

    def origin(side: str) -> str:
        values = [value for value in sides if value and sides[value] == side]
        marked = f", where {sheet.columns['split']!r} is {some(values)}" if values else ""
        return f"the columns {sheet.columns['path']!r} and {sheet.columns['label']!r} of {table}{marked}"

    def where(label: str) -> str:
        line = next(row.line for row in rows if row.label == label and sides[row.split] == "test")
        return f"{table}, line {line}: {label}"

    parts = [[(row.path, row.label) for row in rows if sides[row.split] == side] for side in ("train", "test")]
    return labelled_data(finder.root, parts[0], parts[1], (origin("train"), origin("test")), notes, where, cache_dir)


def _table_file(data_dir: Path, file: Path) -> Path:
    if data_dir.is_file():
        raise UserError(
            f"data_dir is the file {data_dir}. Set it to the images' folder, and dataset.file to the table."
        )
    found = [path for path in (data_dir / file, file) if path.is_file()]
    if not found:
        there = [path.name for pattern in ("*.csv", "*.tsv") for path in sorted(data_dir.glob(pattern))]
        where = "" if file.is_absolute() else f" in {data_dir.absolute()} or {Path.cwd()}"
        raise UserError(
            f"Found no table {file}{where}. Set dataset.file to {some(there) or 'a CSV of paths and labels'}."
        )
    if len(found) > 1 and not _same_content(*found):
        raise UserError(
            f"{file} could be {found[0].absolute()} or {file.absolute()}. Set dataset.file to a whole path."
        )
    return found[0]


def _same_content(first: Path, second: Path) -> bool:
    return first == second or filecmp.cmp(first, second, shallow=False)


def _filled(table: Path, rows: list[Row], skip_unlabelled: bool, notes: list[str]) -> list[Row]:
    if pathless := [row.line for row in rows if not row.path]:
        raise UserError(f"{table}, line {some(pathless)}: no path. Fill it in, or remove the row.")
    if not (unlabelled := [row for row in rows if not row.label]):
        return rows
    lines = some([row.line for row in unlabelled])
    if not skip_unlabelled or len(unlabelled) == len(rows):
        raise UserError(
            f"{table}, line {lines}: no label for {unlabelled[0].path[:80]!r}. "
            "Fill it in, or set dataset.skip_unlabelled=true to leave such rows out."
        )
    notes.append(f"Left out {counted(len(unlabelled), 'row')} without a label: line {lines}.")
    return [row for row in rows if row.label]


def _sides(table: Path, rows: list[Row], train: list[str], test: list[str], notes: list[str]) -> dict[str | None, str]:
    """The side, "train" or "test", of each value of the split column that is used."""
    if rows[0].split is None:
        if train or test:
            raise UserError(f"{table} has no split column for dataset.train or dataset.test. Set dataset.split_column.")
        return {None: "train"}
    counts = Counter(row.split or "" for row in rows)
    sides: dict[str | None, str] = {}
    for side, names in (("train", train), ("test", test)):
        for name in names:
            if not (values := [value for value in counts if value.casefold() == composed(name).casefold()]):
                raise UserError(f"No row of {table} has the split {name!r}. Set dataset.{side} to {some(counts, 8)}.")
            if values[0] in sides:
                raise UserError(f"dataset.train and dataset.test both have {name!r}. Take it out of one.")
            sides |= dict.fromkeys(values, side)
    roles = {value: split_role(value, strict=True) for value in counts if value not in sides}
    if not (train and test) and (odd := next((row for row in rows if roles.get(row.split or "", "") is None), None)):
        raise UserError(
            f"{table}, line {odd.line}: the split {odd.split!r} is not train, val or test. Mend it, name the values "
            "with dataset.train and dataset.test, or set dataset.split_column=none."
        )
    if not train:
        sides |= {value: "train" for value, role in roles.items() if role == "train"}
    if not test:
        tested = "test" if "test" in roles.values() else "val"
        sides |= {value: "test" for value, role in roles.items() if role == tested}
    if "train" not in sides.values():
        raise UserError(f"{table} has no rows marked train, only {some(counts)}. Name them with dataset.train.")
    trained = next(value for value in sides if sides[value] == "train")
    notes += [
        f"Left out {counted(count, 'row')} marked {value!r}."
        + (
            f" dataset.test={value} tests on them, and dataset.train=[{trained},{value}] trains on them too."
            if value
            else ""
        )
        for value, count in counts.items()
        if value not in sides
    ]
    return sides


def _finder(table: Path, data_dir: Path, images: str | Path | None, rows: list[Row]) -> Finder:
    """For the folder where the paths start: the one in which most of a sample of them are found."""
    places = [table.parent, data_dir]
    if images is None:
        places += [place / "images" for place in places]
    else:
        places = [place / Path(str(images)).expanduser() for place in (*places, Path())]
    sample = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    finders = [Finder(place) for place in {place.resolve(): place for place in places}.values()]
    hits = [[finder.root / path for row in sample if (path := finder.find(row.path))] for finder in finders]
    best = max(hits, key=len)
    if not best:
        raise UserError(
            f"{table}, line {rows[0].line}: there is no image {rows[0].path[:200]!r} in "
            f"{some([finder.root.absolute() for finder in finders], 4)}. "
            "Set dataset.images to the folder where the paths start."
        )
    for finder, files in zip(finders, hits, strict=True):
        if len(files) == len(best) and not all(map(_same_content, files, best)):
            first = finders[hits.index(best)].root.absolute()
            raise UserError(
                f"The paths in {table} fit both {first} and {finder.root.absolute()}. Set dataset.images to one."
            )
    return finders[hits.index(best)]


def _one_spelling(table: Path, rows: list[Row], spellings: str, notes: list[str]) -> list[Row]:
    """`Cat` beside `cat`, or `1.0` beside `1`, is more likely a slip than a class."""

    def outline(label: str) -> str:
        return re.sub(r"^(-?\d+)[.,]0+$", r"\1", re.sub(r"[\s_]+", " ", label.casefold()))

    counts = Counter(row.label for row in rows)
    usual: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        usual.setdefault(outline(label), label)
    slips = {label: usual[outline(label)] for label in counts if usual[outline(label)] != label}
    if not slips or spellings == "keep":
        return rows
    if spellings == "refuse":
        row = next(row for row in rows if row.label in slips)
        raise UserError(
            f"{table}, line {row.line}: is the label {row.label!r} the same as {slips[row.label]!r}? "
            "Use one spelling, or set dataset.spellings to merge or keep."
        )
    notes.append(f"Read {some([f'{slip!r} as {label!r}' for slip, label in slips.items()])}.")
    return [row._replace(label=slips.get(row.label, row.label)) for row in rows]


def _once_each(table: Path, root: Path, rows: list[Row], sides: dict[str | None, str], notes: list[str]) -> list[Row]:
    firsts: dict[str, Row] = {}
    repeats, base = [], str(root.absolute())
    for row in rows:
        first = firsts.setdefault(os.path.normpath(os.path.join(base, row.path)), row)  # noqa: PTH118  Faster than Path.
        if (first.label, sides[first.split]) != (row.label, sides[row.split]):
            what = "label" if first.label != row.label else "split"
            raise UserError(
                f"{table}, line {row.line}: {row.path} has another {what} on line {first.line}. Keep one row."
            )
        if first is not row:
            repeats.append(row.line)
    if repeats:
        notes.append(f"Left out {counted(len(repeats), 'repeated row')}: line {some(repeats)}.")
    return list(firsts.values())
