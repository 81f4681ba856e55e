"""Finds the files that the paths of a table or a list mean."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from seqdraw.data.disk.listing import images_under, is_clutter, is_image
from seqdraw.data.phrases import some
from seqdraw.data.readers.own.names import composed
from seqdraw.errors import UserError


class Finder:
    """Forgives what a table made elsewhere has: backslashes, other letter case, and names without an extension."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._entries: dict[str, set[str]] = {}
        self._by_outline: dict[str, dict[str, list[str]]] = {}
        self._folders: dict[str, str | None] = {"": "", "/": "/"}

    def find(self, path: str) -> str | None:
        """As it is spelled on disk, relative to the root unless it was absolute. None unless one file fits."""
        folder, name = os.path.split(os.path.normpath(path.replace("\\", "/")))
        return self._child(self._folder(folder), name, is_file=True)

    def unlisted(self, found: set[str]) -> list[str]:
        """The other images in the folders of those `found`."""
        folders = sorted({os.path.split(path)[0] for path in found})
        there = (os.path.join(folder, name) for folder in folders for name in self._images(folder))  # noqa: PTH118
        return sorted(path for path in there if path not in found)

    def _images(self, folder: str) -> list[str]:
        return [name for name in self._names(folder) if is_image(name) and not is_clutter(name)]

    def _folder(self, folder: str) -> str | None:
        if folder not in self._folders:
            parent, name = os.path.split(folder)
            exact = os.path.isdir(self.root / folder)  # noqa: PTH112  Path's raises for a name that is too long.
            self._folders[folder] = folder if exact or not name else self._child(self._folder(parent), name, False)
        return self._folders[folder]

    def _child(self, folder: str | None, name: str, is_file: bool) -> str | None:
        if folder is None:
            return None
        # A folder may be called as an image is without its extension.
        exact = name in self._names(folder) and (is_image(name) or not is_file or (self.root / folder / name).is_file())
        fitting = [name] if exact else self._outlines(folder).get(composed(name).casefold(), [])
        fitting = [fit for fit in fitting if exact or is_image(fit) == is_file]
        return os.path.join(folder, fitting[0]) if len(fitting) == 1 else None  # noqa: PTH118  Faster than Path.

    def _names(self, folder: str) -> set[str]:
        if folder not in self._entries:
            try:
                self._entries[folder] = set(os.listdir(self.root / folder))  # noqa: PTH208
            except OSError:
                self._entries[folder] = set()
        return self._entries[folder]

    def _outlines(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._by_outline:
            outlines = self._by_outline[folder] = defaultdict[str, list[str]](list)
            for name in self._names(folder):
                outline = composed(name).casefold()
                outlines[outline].append(name)
                if is_image(name):
                    outlines[outline.rpartition(".")[0]].append(name)
        return self._by_outline[folder]


class NameFinder:
    """Finds an image by its bare name, at any depth under a folder. It forgives the same as `Finder`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._paths: dict[str, list[str]] = defaultdict(list)
        for path in images_under(root, root):
            outline = composed(path.rpartition("/")[2]).casefold()
            for key in (outline, outline.rpartition(".")[0]):
                self._paths[key].append(path.removeprefix("./"))

    def find(self, name: str, where: str) -> str | None:
        """The image's path from the root. `where` is the file and the line, for the message if several fit."""
        fitting = self._paths.get(composed(name).casefold(), [])
        fitting = [path for path in fitting if composed(path.rpartition("/")[2]) == name] or fitting
        if len(fitting) > 1:
            raise UserError(f"{where}: {name!r} could be {some(fitting)} in {self.root}. Give its folder too.")
        return fitting[0] if fitting else None


def are_bare(paths: Iterable[str]) -> bool:
    return not any("/" in path or "\\" in path for path in paths)


def same_content(first: Path, second: Path) -> bool:
    return first == second or filecmp.cmp(first, second, shallow=False)


def best_finder(table: Path, finders: list[Finder], paths: list[str], fix: str) -> Finder | None:
    """The one that finds most of the paths. `fix` ends the message if two find different files."""
    hits = [[finder.root / found for path in paths if (found := finder.find(path))] for finder in finders]
    best = max(hits, key=len)
    if not best:
        return None
    for finder, files in zip(finders, hits, strict=True):
        if len(files) == len(best) and not all(map(same_content, files, best)):
            first = finders[hits.index(best)].root.absolute()
            raise UserError(f"The paths in {table} fit both {first} and {finder.root.absolute()}. {fix}")
    return finders[hits.index(best)]
