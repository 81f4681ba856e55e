"""Lists image files, and puts them in an order that does not depend on their names."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NoReturn

import numpy as np

from seqdraw.data.disk.cache import Arrays, cached_arrays, source_key
from seqdraw.data.disk.changes import stamp, statuses
from seqdraw.data.disk.purpose import is_output
from seqdraw.data.images import ImageFiles, Split, file_digest
from seqdraw.data.phrases import counted, some
from seqdraw.errors import UserError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".avif")
_CLUTTER = (
    *("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"),
    *("Thumbs.db", "desktop.ini"),
)
_MOST_NOTES = 5
# A longer index is checked on an even sample of its files.
_MOST_WATCHED, _WATCHED_SAMPLE = 100_000, 1000
# A path relative to the data set's root, and its label.
Entry = tuple[str, int]


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            found = [Path(entry) for entry in entries if not entry.is_file(follow_symlinks=False)]
        return sorted(path for path in found if not is_clutter(path.name) and path.is_dir() and not is_output(path))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        _refuse_unlistable(error)


def _refuse_unlistable(error: OSError) -> NoReturn:
    raise UserError(f"Cannot list {error.filename} ({error.strerror}). Make it readable, or move it away.") from None


def _walk(folder: Path, refuse: bool = True) -> Iterator[tuple[str, list[str]]]:
    """Each folder at any depth, through links, and the names of its files."""
    if not folder.is_dir():
        return
    visited = set()
    onerror = _refuse_unlistable if refuse else None
    for parent, children, names in os.walk(folder, onerror=onerror, followlinks=True):
        visited.add(os.path.realpath(parent))
        children[:] = sorted(
            child
            for child in children
            if not is_clutter(child)
            and not is_output(Path(parent, child))
            and os.path.realpath(Path(parent, child)) not in visited
        )
        yield parent, sorted(name for name in names if not is_clutter(name))


def images_under(folder: Path, root: Path) -> Iterator[str]:
    """The images at any depth, through links, as paths relative to `root`, or absolute if they are not under it."""
    for parent, names in _walk(folder):
        place = Path(parent)
        prefix = (place.relative_to(root) if place.is_relative_to(root) else place.absolute()).as_posix()
        yield from (f"{prefix}/{name}" for name in names if is_image(name))


def find_images(paths: Iterable[Path | str]) -> tuple[list[Path], tuple[str, ...]]:
    """The files, and the images in the folders, in the order given and each once. Then notes on what was left out.

    A file that is named is taken whatever its extension, so that decoding it says if it is no image.
    """
    given = [Path(path).expanduser() for path in paths]
    files, others, empty = [], [], []
    for path in given:
        if path.is_dir():
            inside = [Path(parent, name) for parent, names in _walk(path) for name in names]
            images = [file for file in inside if is_image(file.name)]
            files += images
            others += [str(file) for file in inside if not is_image(file.name)]
            empty += [] if images else [path]
        elif path.is_file():
            files.append(path)
        else:
            raise UserError(f"There is no file or folder {path.absolute()}. Correct the path.")
    unique: dict[Path, Path] = {}
    for file in files:
        unique.setdefault(file.absolute(), file)
    notes = other_types([other for other in dict.fromkeys(others) if Path(other).absolute() not in unique])
    if not files:
        raise UserError(
            " ".join([f"Found no images in {some(given) or 'no path'}. Name images or their folders.", *notes])
        )
    notes += [f"Found no images in {some(empty)}."] if empty else []
    if repeats := len(files) - len(unique):
        notes.append(f"Left out {counted(repeats, 'repeat')} of images that were named more than once.")
    return list(unique.values()), tuple(notes)


def left_out(root: Path, used: Iterable[str], why: str, others: bool = True) -> list[str]:
    """Notes on the images under `root` that are not among the `used` paths, and on `others` that are no images."""
    by_folder = defaultdict(set)
    for path in used:
        folder, _, name = path.rpartition("/")
        by_folder[folder].add(name)
    # By real path, as a folder may be reached through a link too.
    names_used: dict[str, set[str]] = defaultdict(set)
    holding = {Path()}
    for folder, names_there in by_folder.items():
        names_used[os.path.realpath(root / folder)] |= names_there
        holding.update([Path(folder), *Path(folder).parents])
    images: dict[Path, list[str]] = defaultdict(list)
    rest: list[str] = []
    for parent, names in _walk(root, refuse=False):
        inner, taken = Path(parent).relative_to(root), names_used[os.path.realpath(parent)]
        outermost = next((place for place in [*reversed(inner.parents), inner] if place not in holding), inner)
        for name in names:
            if name not in taken:
                (images[outermost] if is_image(name) else rest).append((inner / name).as_posix())
    groups = sorted(images.items(), key=lambda group: -len(group[1]))
    notes = [
        f"Left out {counted(len(paths), 'image')} in {folder if folder.parts else root}/ ({why}): {some(paths, 1)}."
        for folder, paths in groups[:_MOST_NOTES]
    ]
    if remaining := groups[_MOST_NOTES:]:
        count, folders = sum(len(paths) for _, paths in remaining), [f"{folder}/" for folder, _ in remaining]
        notes.append(f"Left out {counted(count, 'more image')} ({why}), in {some(folders)}.")
    return notes + (other_types(rest) if others else [])


def other_types(paths: Iterable[str]) -> list[str]:
    """Notes on files that were not read, by extension."""
    by_suffix = defaultdict(list)
    for path in paths:
        by_suffix[Path(path).suffix.lower() or "extensionless"].append(path)
    groups = sorted(by_suffix.items(), key=lambda group: -len(group[1]))
    if remaining := [path for _, group in groups[_MOST_NOTES:] for path in group]:
        groups = [*groups[:_MOST_NOTES], ("other", remaining)]
    return [
        f"Left out {counted(len(group), f'{suffix} file')} (not a type of image that is read): {some(group, 1)}."
        for suffix, group in groups
    ]


def class_entries(folders: Iterable[tuple[Path, int]], root: Path) -> list[Entry]:
    return [(path, label) for folder, label in folders for path in images_under(folder, root)]


def file_split(root: Path, entries: Sequence[Entry], upright: bool = False) -> Split:
    """Ordered by label, size, then content, so that every layout gives the same subsets and batches."""
    paths, labels = [path for path, _ in entries], np.array([label for _, label in entries], np.int64)
    locations = [os.path.join(root, path) for path in paths]  # noqa: PTH118  A million Path objects are slow.
    sizes = statuses(locations)[:, 0]
    order: list[int] = []
    for _, group in groupby(np.lexsort((sizes, labels)).tolist(), key=lambda i: (labels[i], sizes[i])):
        alike = list(group)
        order += sorted(alike, key=lambda i: file_digest(locations[i])) if len(alike) > 1 else alike
    files = replace(ImageFiles.pack(root, paths, sizes), upright=upright)
    return Split(files, labels).take(np.array(order, np.int64))


def cached_split(root: Path, cache_dir: Path, watched: Iterable[Path], build: Callable[[], Split]) -> Split:
    """`build`'s files, listed again only when one of them, or of the `watched` files or folders, has changed."""

    def files_of(stored: Arrays) -> ImageFiles:
        return ImageFiles(root, stored["names"], stored["spans"], stored["sizes"])

    def arrays() -> Arrays:
        split = build()
        files = split.images
        assert isinstance(files, ImageFiles)
        stored = {"names": files.names, "spans": files.spans, "sizes": files.sizes, "labels": split.labels}
        return stored | {"stamp": np.array(_index_stamp(files_of(stored)))}

    file = cache_dir / "indexes" / f"v2-{source_key(watched)}.npz"
    stored = cached_arrays(file, arrays, lambda stored: stored["stamp"].item() == _index_stamp(files_of(stored)))
    return Split(files_of(stored), stored["labels"])


def _index_stamp(files: ImageFiles) -> str:
    """Overwriting a file does not touch its folder. Empty and missing files are the likeliest to be mended."""
    watched = files.sizes <= 0
    watched[:: 1 if len(files) <= _MOST_WATCHED else len(files) // _WATCHED_SAMPLE] = True
    return stamp(replace(files, root=files.root.absolute())[np.flatnonzero(watched)].locations())
