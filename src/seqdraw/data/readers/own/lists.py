"""Splits that text files give, with an image's path on each line, as Food-101's meta/train.txt."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from seqdraw.data.disk.index_files import numbered_rows
from seqdraw.data.phrases import counted, some
from seqdraw.data.readers.own.listed_files import Finder, NameFinder, are_bare, best_finder
from seqdraw.data.readers.own.names import composed
from seqdraw.data.readers.own.text import own_text
from seqdraw.errors import UserError

_SAMPLED_LINES = 200


class Entry(NamedTuple):
    side: str
    file: Path
    line: int


@dataclass
class Lists:
    files: dict[str, list[Path]]  # of each side that has any
    entries: dict[Path, Entry] = field(default_factory=dict)  # by the image's absolute path
    notes: list[str] = field(default_factory=list)


def list_files(named: dict[str, list[str]], folders: list[Path]) -> dict[str, list[Path]]:
    """For each side whose names are files in one of the `folders`, those files."""
    files = {}
    for side, names in named.items():
        places = [[folder / Path(name).expanduser() for folder in folders] for name in names]
        found = [file for own in places if (file := next(filter(Path.is_file, own), None))]
        if found and len(found) < len(names):
            raise UserError(f"dataset.{side} has the list {found[0]} beside a name that is no file. Correct it.")
        if found:
            files[side] = found
    return files


def read_lists(files: dict[str, list[Path]], starts: list[Path], encoding: str | None) -> Lists:
    """A list's paths may begin in any of `starts`. Bare file names may lie anywhere under the first."""
    lists, finders = Lists(files), [Finder(start) for start in dict.fromkeys(start.absolute() for start in starts)]
    for side, own in files.items():
        for file in own:
            repeats = []
            for line, image in _images(file, finders, encoding):
                first = lists.entries.setdefault(image, Entry(side, file, line))
                if first.side != side:
                    raise UserError(f"{file}, line {line}: {image} is in {first.file} too. Take it out of one.")
                repeats += [line] * (first != (side, file, line))
            if repeats:
                lists.notes.append(f"Left out {counted(len(repeats), 'repeat')} in {file}: line {some(repeats)}.")
    return lists


def _images(file: Path, finders: list[Finder], encoding: str | None) -> Iterator[tuple[int, Path]]:
    paths = numbered_rows(file, "path", _only_path, text=own_text(file, encoding))
    sample = [*paths.values()][:: len(paths) // _SAMPLED_LINES + 1]
    # Published subsets list file names alone, and their images lie in many class folders.
    by_name = are_bare(paths.values()) and not any(all(map(finder.find, paths.values())) for finder in finders)
    finder = (
        NameFinder(finders[0].root)
        if by_name
        else best_finder(file, finders, sample, "Set data_dir to one.") or finders[0]
    )
    for line, path in paths.items():
        found = finder.find(path, f"{file}, line {line}") if isinstance(finder, NameFinder) else finder.find(path)
        if found is None:
            raise UserError(
                f"{file}, line {line}: there is no image {path[:200]!r} in {finder.root}. Give each line one path, "
                "from data_dir or a folder in it. For lines with labels too, use dataset=table."
            )
        yield line, finder.root / found


def _only_path(fields: list[str]) -> str:
    if any(fields[1:]):
        raise ValueError
    return composed(fields[0].strip('"'))
