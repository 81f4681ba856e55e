"""Lists image files, and puts them in an order that does not depend on their names."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np

from seqdraw.data.cache import cached_arrays, source_key
from seqdraw.data.images import Array, ImageFiles, Split, file_digest

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".avif")
# A path relative to the data set's root, and its label.
Entry = tuple[str, int]


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")


def subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        return sorted(Path(entry) for entry in entries if not is_clutter(entry.name) and entry.is_dir())


def images_under(folder: Path, root: Path) -> Iterator[str]:
    """The images at any depth, through links, as paths relative to `root`."""
    visited = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        visited.add(os.path.realpath(parent))
        children[:] = sorted(
            child
            for child in children
            if not is_clutter(child) and os.path.realpath(Path(parent, child)) not in visited
        )
        prefix = Path(parent).relative_to(root).as_posix()
        for name in sorted(names):
            if name.lower().endswith(IMAGE_SUFFIXES) and not is_clutter(name):
                yield f"{prefix}/{name}"


def class_entries(folders: Iterable[tuple[Path, int]], root: Path) -> list[Entry]:
    return [(path, label) for folder, label in folders for path in images_under(folder, root)]


def file_split(root: Path, entries: Sequence[Entry]) -> Split:
    """Ordered by label, size, then content, so that every layout gives the same subsets and batches."""
    paths, labels = [path for path, _ in entries], np.array([label for _, label in entries], np.int64)

    def sizes_from(start: int) -> list[int]:
        return [_size(f"{root}/{path}") for path in paths[start : start + 1000]]

    with ThreadPoolExecutor(16) as pool:  # Hides a network disk's latency.
        sizes = np.array([size for part in pool.map(sizes_from, range(0, len(paths), 1000)) for size in part], np.int64)
    order: list[int] = []
    for _, group in groupby(np.lexsort((sizes, labels)).tolist(), key=lambda i: (labels[i], sizes[i])):
        alike = list(group)
        order += sorted(alike, key=lambda i: file_digest(root / paths[i])) if len(alike) > 1 else alike
    return Split(ImageFiles.pack(root, paths, sizes), labels).take(np.array(order, np.int64))


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size  # noqa: PTH116  A million Path objects are slow.
    except OSError:
        return -1


def cached_split(root: Path, cache_dir: Path, watched: Iterable[Path], build: Callable[[], Split]) -> Split:
    """`build`'s files, listed again only when one of the `watched` files or folders has changed."""

    def arrays() -> dict[str, Array]:
        split = build()
        files = split.images
        assert isinstance(files, ImageFiles)
        return {"names": files.names, "spans": files.spans, "sizes": files.sizes, "labels": split.labels}

    stored = cached_arrays(cache_dir / "indexes" / f"v1-{source_key(watched)}.npz", arrays)
    return Split(ImageFiles(root, stored["names"], stored["spans"], stored["sizes"]), stored["labels"])
