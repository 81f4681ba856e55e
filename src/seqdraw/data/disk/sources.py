"""Finds a data set under `data_dir`, which is never written to: as a folder or an archive."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from seqdraw.data.disk.archives import contains, is_archive, place_for, unpacked
from seqdraw.data.disk.listing import is_clutter, subfolders
from seqdraw.data.phrases import some
from seqdraw.errors import UserError

_NAMED_DEPTH, _WRAPPED_DEPTH = 2, 5
_MOST_WRAPPERS = 40  # A folder with more subfolders holds classes, and is not searched.
_MOST_SEARCHED = 2000
_PLAIN_WRAPPER = re.compile(r"(archive|data|datasets?|downloads?|input|kaggle|raw|versions|v)?[\d ()]*", re.IGNORECASE)


def locate(
    data_dir: Path,
    cache_dir: Path,
    hints: tuple[str, ...],
    holds: Callable[[Path], bool],
    contents: tuple[str, ...] = (),
    is_shard: Callable[[Path], bool] = lambda _: False,
) -> Path | None:
    """The folder for which `holds` is true: `data_dir`, or a folder or an archive in it.

    A parent folder may hold other data sets that look alike, so the way there must have one of the `hints` in
    a name, or only names such as `archive`. An archive is unpacked only if it has entries that match `contents`.
    One for which `is_shard` is true is only a part of a data set, and is not opened.
    """

    def hinted(path: Path) -> bool:
        return any(hint in path.name.lower() for hint in hints) and not is_clutter(path.name)

    def walk(folder: Path, depth: int, wanted: Callable[[Path], bool]) -> Iterator[Path]:
        if depth:
            for child in filter(wanted, subfolders(folder)):
                yield from walk(child, depth - 1, wanted)
        yield folder

    def plausible(path: Path) -> bool:
        way = [Path(part) for part in path.relative_to(data_dir).parts]
        plain = all(_PLAIN_WRAPPER.fullmatch(part.name) for part in way)
        return plain or any(map(hinted, [data_dir.resolve(), *way]))

    def nearest(top: Path, wanted: Callable[[Path], bool]) -> Path | None:
        for level in _levels(top, cache_dir):
            found = [folder for folder in level if wanted(folder) and holds(folder)]
            found = list(filter(hinted, found)) or found
            if len(found) > 1:
                raise UserError(f"The data set could be {some(found)}. Set data_dir to one of them.")
            if found:
                return found[0]
        return None

    def archives_in(folder: Path) -> list[Path]:
        return sorted(file for file in folder.iterdir() if is_archive(file) and not is_shard(file))

    if data_dir.is_file():
        archives = [] if is_shard(data_dir) else [data_dir]
    else:
        folders = list(walk(data_dir, _NAMED_DEPTH, hinted)) if data_dir.is_dir() else []
        if found := next(filter(holds, folders), None):
            return found
        files = [file for folder in folders for file in archives_in(folder)]
        # In the data set's own folder, a lone archive may have any name.
        alone = len(files) == 1 and (hinted(files[0].parent.resolve()) or not subfolders(files[0].parent))
        archives = files if alone else list(filter(hinted, files))
        if not archives:
            if found := nearest(data_dir, plausible):
                return found
            wrapped = (folder for level in _levels(data_dir, cache_dir) for folder in level)
            archives = [file for folder in wrapped for file in archives_in(folder) if hinted(file)]
    for archive in archives:
        if place_for(archive, cache_dir).is_dir() or contains(archive, contents):
            folder = unpacked(archive, cache_dir)
            if found := folder if holds(folder) else nearest(folder, lambda _: True):
                return found
    return nearest(data_dir, plausible) if archives else None


def locate_shards(
    data_dir: Path, cache_dir: Path, hints: tuple[str, ...], holds: Callable[[Path], bool]
) -> Path | None:
    """As `locate`, but it opens no archive, and `data_dir` may be one of the shards."""
    if data_dir.is_file():
        return data_dir.parent if holds(data_dir.parent) else None
    return locate(data_dir, cache_dir, hints, holds, is_shard=lambda _: True)


def _levels(top: Path, cache_dir: Path) -> Iterator[list[Path]]:
    """The folders below `top`, a depth at a time."""
    level, cache = [top], cache_dir.resolve()
    for _ in range(_WRAPPED_DEPTH):
        families = [
            children for children in map(subfolders, level) if len(children) <= _MOST_WRAPPERS or level == [top]
        ]
        level = [child for children in families for child in children][:_MOST_SEARCHED]
        level = [folder for folder in level if os.access(folder, os.R_OK | os.X_OK) and folder.resolve() != cache]
        yield level


def not_found(name: str, data_dir: Path, expected: str) -> UserError:
    where = f"in {data_dir.absolute()}" + ("" if data_dir.exists() else ", which does not exist")
    return UserError(f"Found no {name} {where}. Put {expected} there, or set data_dir to where it is.")
