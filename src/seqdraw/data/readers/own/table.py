"""The user's own images, listed in a table with their labels and perhaps their splits."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from seqdraw.data.disk.listing import subfolders
from seqdraw.data.images import ImageData
from seqdraw.data.phrases import counted, some
from seqdraw.data.readers.own import ambiguities
from seqdraw.data.readers.own.columns import role_in_column
from seqdraw.data.readers.own.labelled import Labelled, labelled_data
from seqdraw.data.readers.own.listed_files import Finder, NameFinder, are_bare, best_finder, same_content
from seqdraw.data.readers.own.lists import list_files, read_lists
from seqdraw.data.readers.own.names import Names, composed, listed, search_role
from seqdraw.data.readers.own.spreadsheet import Row, read_sheet
from seqdraw.data.readers.own.text import ENCODING_KEY
from seqdraw.errors import UserError, check_choice
from seqdraw.files import check_encoding

_SAMPLED_ROWS, _SET_IMAGES = 200, "Set dataset.images to one."
# What spreadsheets, pandas and databases write where there is no value. `NA` and `None` are often classes.
_NO_VALUE = re.compile(r"#(n/a|name\?|value!|ref!|div/0!|null!|num!)|n/a|nan|null|<na>|\\n|\?", re.IGNORECASE)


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
    val: Names = None,
    group_column: str | int | None = None,
    unlabelled: Names = None,
    encoding: str | None = None,
) -> ImageData:
    """Tests on the rows marked test, else on those marked val, else on about a fifth. Beside test, val validates.

    `images` is the folder where the paths start. `train`, `val` and `test` are values of the split column,
    or text files that list images.
    `spellings` says whether to "merge" or "keep" labels such as `Cat` and `cat`, and `unlabelled` lists those that
    stand for no label. None means that it is worked out. `encoding` is that of the table and lists, if not UTF-8.
    """
    check_choice("dataset.spellings", spellings, ("refuse", "merge", "keep"))
    check_encoding(ENCODING_KEY, encoding)
    table = _table_file(data_dir, Path(str(file)).expanduser())
    typed = {"path": path_column, "label": label_column, "split": split_column, "group": group_column}
    sheet = read_sheet(table, {role: None if name is None else str(name) for role, name in typed.items()}, encoding)
    notes = list(sheet.notes)
    marks = _marks_for_no_label(sheet.rows, unlabelled)
    if unlabelled is None:
        ambiguities.refuse_marks(table, {row.label for row in sheet.rows} - {""}, marks)
    rows = _filled(table, sheet.rows, marks, skip_unlabelled, notes)
    named = {side: listed(f"dataset.{side}", names) for side, names in (("train", train), ("test", test), ("val", val))}
    is_untested = named["test"] == ["none"] and not any((row.split or "").casefold() == "none" for row in rows)
    values = {(row.split or "").casefold() for row in rows}
    not_values = {side: names for side, names in named.items() if values.isdisjoint(map(str.casefold, names))}
    files = list_files(not_values, [data_dir, table.parent, Path()])
    sides = {} if files else _sides(table, rows, sheet.columns.get("split", ""), named, is_untested, notes)
    finder, rows = _finder(table, data_dir, images, rows, notes)
    found = [finder.find(row.path) for row in rows]
    if unlisted := finder.unlisted(set(filter(None, found))):
        notes.append(f"Left out {counted(len(unlisted), 'image')} beside the others, with no row: {some(unlisted)}.")
    rows = [
        row._replace(path=path) if path and path != row.path else row for row, path in zip(rows, found, strict=True)
    ]
    if files:
        rows = _split_by_lists(table, rows, finder.root, files, named, notes, encoding)
        sides = {side: side for side in named}
    rows = [_with_search_role(row) for row in rows if row.split in sides]
    rows = _once_each(table, finder.root, _one_spelling(table, rows, spellings, notes), sides, notes)
    if spellings == "refuse":
        ambiguities.refuse_several_labels(table, {row.label: row.line for row in reversed(rows)})
    if len({row.label for row in rows if sides[row.split] == "train"}) < 2:
        raise UserError(
            f"{table} has fewer than two classes to train on in its column {sheet.columns['label']!r}. "
            "Add rows, or set dataset.label_column."
        )

    def origin(side: str) -> str:
        if files:
            marked = f", as listed in {some(files[side])}" if side in files else ""
        else:
            values = [value for value in sides if value and sides[value] == side]
            marked = f", where {sheet.columns['split']!r} is {some(values)}" if values else ""
        return f"the columns {sheet.columns['path']!r} and {sheet.columns['label']!r} of {table}{marked}"

    def where(side: str, label: str) -> str:
        line = next(row.line for row in rows if row.label == label and sides[row.split] == side)
        return f"{table}, line {line}: {label}"

    parts: dict[str, list[Labelled]] = {side: [] for side in named}
    for row in rows:
        # An image with no group is one by itself. `Ann` and `ann` are one, as parting them could leak.
        group = row.path if row.group == "" else row.group and _outline(unicodedata.normalize("NFKC", row.group))
        parts[sides[row.split]].append(Labelled(row.path, row.label, group, row.is_query, row.is_gallery))
    return labelled_data(
        finder.root, parts, {side: origin(side) for side in named}, notes, where, cache_dir, is_untested
    )


def _split_by_lists(
    table: Path,
    rows: list[Row],
    root: Path,
    files: dict[str, list[Path]],
    named: dict[str, list[str]],
    notes: list[str],
    encoding: str | None,
) -> list[Row]:
    """A row that no list has trains, unless a list gives the training images too."""
    if rows[0].split is not None or any(named[side] not in ([], ["none"]) for side in named.keys() - files.keys()):
        raise UserError(
            f"Either lists or a column can split {table}. "
            "Give only lists in dataset.train, dataset.val and dataset.test, and set dataset.split_column=none."
        )
    locations = [root.absolute() / row.path for row in rows]
    lists = read_lists(files, [root, *subfolders(root)], encoding)
    for image in sorted(lists.entries.keys() - set(locations)):
        entry = lists.entries[image]
        raise UserError(f"{entry.file}, line {entry.line}: {image} has no row in {table}. Add one, or remove the line.")
    otherwise = "" if "train" in files else "train"
    sides = [lists.entries[image].side if image in lists.entries else otherwise for image in locations]
    notes += lists.notes
    if unlisted := [row.line for row, side in zip(rows, sides, strict=True) if not side]:
        notes.append(f"Left out {counted(len(unlisted), 'row')} that no list has: line {some(unlisted)}.")
    return [row._replace(split=side) for row, side in zip(rows, sides, strict=True)]


def _with_search_role(row: Row) -> Row:
    role = search_role(row.split or "")
    return row if role is None else row._replace(is_query=role == "query", is_gallery=role == "gallery")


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
    if len(found) > 1 and not same_content(*found):
        raise UserError(
            f"{file} could be {found[0].absolute()} or {file.absolute()}. Set dataset.file to a whole path."
        )
    return found[0]


def _marks_for_no_label(rows: list[Row], typed: Names) -> set[str]:
    if typed is not None:
        return set(listed("dataset.unlabelled", typed))
    labels = {row.label for row in rows}
    marks = set(filter(_NO_VALUE.fullmatch, labels))
    # Beside other negative numbers, or beside 1 alone, -1 is a class.
    negative = {label for label in labels if re.fullmatch(r"-\d+([.,]\d+)?", label)}
    if negative <= {"-1", "-1.0", "-1,0"} and not labels - negative - marks <= {"1", "+1", "1.0", ""}:
        marks |= negative
    return marks


def _filled(table: Path, rows: list[Row], marks: set[str], skip_unlabelled: bool, notes: list[str]) -> list[Row]:
    if pathless := [row.line for row in rows if not row.path]:
        raise UserError(f"{table}, line {some(pathless)}: no path. Fill it in, or remove the row.")
    labelled = [row for row in rows if row.label and row.label not in marks]
    unlabelled = [row for row in rows if not row.label or row.label in marks]
    if not unlabelled:
        return rows
    lines, first = some([row.line for row in unlabelled]), unlabelled[0]
    if not skip_unlabelled or not labelled:
        raise UserError(
            f"{table}, line {lines}: no label for {first.path[:80]!r}. "
            "Fill it in, or set dataset.skip_unlabelled=true to leave such rows out."
            + (f" If {first.label!r} is a class, set dataset.unlabelled=[]." if first.label else "")
        )
    notes.append(f"Left out {counted(len(unlabelled), 'row')} without a label: line {lines}.")
    return labelled


def _sides(
    table: Path, rows: list[Row], heading: str, named: dict[str, list[str]], is_untested: bool, notes: list[str]
) -> dict[str | None, str]:
    """The side, "train", "val" or "test", of each value of the split column that is used."""
    wants_validation = named["val"] != ["none"]
    named = named if wants_validation else named | {"val": []}
    named = named | {"test": []} if is_untested else named
    if rows[0].split is None:
        if keys := [f"dataset.{side}" for side in named if named[side]]:
            raise UserError(f"{table} has no split column for {keys[0]}. Set dataset.split_column.")
        return {None: "train"}
    counts = Counter(row.split or "" for row in rows)
    sides = _named_sides(table, counts, named)
    roles = {
        value: "test" if search_role(value) else role_in_column(heading, value)
        for value in counts
        if value not in sides
    }
    odd = [row for row in rows if row.split in roles and roles[row.split] is None]
    if odd and not (named["train"] and (named["test"] or is_untested)):
        raise UserError(
            f"{table}, line {odd[0].line}: the split {odd[0].split!r} is not train, val or test. Mend it, name the "
            "values with dataset.train and dataset.test, or set dataset.split_column=none."
        )
    # Where each role goes, unless the user has named that side's values.
    has_test = bool(named["test"]) or "test" in roles.values() or is_untested
    destinations = {"train": "train", "test": "" if is_untested else "test", "val": "val" if has_test else "test"}
    for value, role in roles.items():
        side = destinations.get(role or "")
        if side and not named[side] and (wants_validation or side != "val"):
            sides[value] = side
    if "train" not in sides.values():
        raise UserError(f"{table} has no rows marked train, only {some(counts)}. Name them with dataset.train.")
    trained = next(value for value in sides if sides[value] == "train")
    for value in [value for value in counts if value not in sides]:
        uses = f" dataset.test={value} tests on them, and dataset.train=[{trained},{value}] trains on them too."
        notes.append(f"Left out {counted(counts[value], 'row')} marked {value!r}.{uses if value else ''}")
    return sides


def _named_sides(table: Path, values: Collection[str], named: dict[str, list[str]]) -> dict[str | None, str]:
    sides: dict[str | None, str] = {}
    for side, names in named.items():
        for name in names:
            spellings = [value for value in values if value.casefold() == composed(name).casefold()]
            if not spellings:
                raise UserError(f"No row of {table} has the split {name!r}. Set dataset.{side} to {some(values, 8)}.")
            if spellings[0] in sides:
                other = sides[spellings[0]]
                raise UserError(f"dataset.{other} and dataset.{side} both have {name!r}. Take it out of one.")
            sides |= dict.fromkeys(spellings, side)
    return sides


def _finder(
    table: Path, data_dir: Path, images: str | Path | None, rows: list[Row], notes: list[str]
) -> tuple[Finder, list[Row]]:
    """For the folder where the paths start, and the rows without any folders that only another machine has."""
    places = [table.parent, data_dir]
    if images is None:
        places += [place / "images" for place in places]
    else:
        places = [place / Path(str(images)).expanduser() for place in (*places, Path())]
    finders = [Finder(place) for place in {place.resolve(): place for place in places}.values()]
    sample = [row.path for row in rows[:: len(rows) // _SAMPLED_ROWS + 1]]
    for start in _foreign_starts([row.path for row in rows]):
        if finder := best_finder(table, finders, [path[len(start) :] for path in sample], _SET_IMAGES):
            if start:
                notes.append(f"The paths' start {start!r} is not on this machine, so it is read as {finder.root}.")
                rows = [row._replace(path=row.path[len(start) :]) for row in rows]
            return finder, rows
    named = next((finder for finder in finders if images is not None and finder.root.is_dir()), None)
    if named and are_bare(row.path for row in rows):
        by_name = NameFinder(named.root)
        found = [by_name.find(row.path, f"{table}, line {row.line}") for row in rows]
        if any(found):
            return named, [row._replace(path=path or row.path) for row, path in zip(rows, found, strict=True)]
    raise UserError(
        f"{table}, line {rows[0].line}: there is no image {rows[0].path[:200]!r} in "
        f"{some([finder.root.absolute() for finder in finders], 4)}. "
        "Set dataset.images to the folder where the paths start. Bare file names may lie at any depth in it."
    )


def _foreign_starts(paths: list[str]) -> list[str]:
    """What may be cut from all the paths, the least first. Only folders that all share, so no two paths become one."""
    shared = os.path.commonprefix(paths)  # noqa: RUF071  They may be another system's paths.
    if not re.match(r"[/\\~]|\w+:[/\\]", shared):
        return [""]
    return ["", *(shared[: slash.end()] for slash in re.finditer(r"[/\\]+", shared))]


def _outline(text: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", re.sub(r"[\s_]+", " ", text.casefold()))


def _one_spelling(table: Path, rows: list[Row], spellings: str, notes: list[str]) -> list[Row]:
    """`Cat` beside `cat`, or `1.0` beside `1`, is more likely a slip than a class."""

    counts = Counter(row.label for row in rows)
    usual: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        usual.setdefault(_outline(label), label)
    slips = {label: usual[_outline(label)] for label in counts if usual[_outline(label)] != label}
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
        location = os.path.normpath(os.path.join(base, row.path))  # noqa: PTH118  Faster than Path.
        first = firsts.setdefault(location, row)
        if first is row:
            continue
        differs = {"label": first.label != row.label, "split": sides[first.split] != sides[row.split]}
        differs["group"] = first.group != row.group
        for what in filter(differs.get, differs):
            raise UserError(
                f"{table}, line {row.line}: {row.path} has another {what} on line {first.line}. Keep one row."
            )
        if (first.is_query, first.is_gallery) == (row.is_query, row.is_gallery):
            repeats.append(row.line)
        else:  # An image may be a query and in the gallery.
            is_query, is_gallery = first.is_query or row.is_query, first.is_gallery or row.is_gallery
            firsts[location] = first._replace(is_query=is_query, is_gallery=is_gallery)
    if repeats:
        notes.append(f"Left out {counted(len(repeats), 'repeated row')}: line {some(repeats)}.")
    return list(firsts.values())
