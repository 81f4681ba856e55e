"""Notices files that were overwritten or swapped, which a list of names and sizes does not."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from seqdraw.data.disk.cache import cached_arrays
from seqdraw.data.disk.packs import place_of
from seqdraw.data.images import Array, ImageData, ImageFiles, file_digest

# Past these, looking at every file would hold up each run for minutes.
MOST_FILES, MOST_BYTES = 250_000, 20 * 2**30
_THREADS = 16  # Hide a network disk's latency.
_BLOCK = 1000
_QUICK_BYTES = 2**26


def statuses(paths: Sequence[str]) -> Array:
    """Each file's size, and the times when its content and its entry last changed. -1 for a missing file."""

    def block(start: int) -> Array:
        return np.array([_status(path) for path in paths[start : start + _BLOCK]], np.int64)

    with ThreadPoolExecutor(_THREADS) as pool:
        return np.concatenate([np.empty((0, 3), np.int64), *pool.map(block, range(0, len(paths), _BLOCK))])


def _status(path: str) -> tuple[int, int, int]:
    place = place_of(path)
    try:
        status = os.stat(place.pack if place else path)  # noqa: PTH116  A million Path objects are slow.
    except (OSError, ValueError):
        return -1, -1, -1
    if place and place.start + place.size > status.st_size:
        return -1, -1, -1
    size = place.size if place else status.st_size
    # Only equality matters, and some archives carry dates beyond 64 bits of nanoseconds.
    return size, status.st_mtime_ns % 2**63, status.st_ctime_ns % 2**63


def stamp(paths: Sequence[str]) -> str:
    """Changes when one of the files is written to, replaced or moved. It reads none, and holds for this copy only."""
    return hashlib.sha256(os.fsencode("\0".join(paths)) + statuses(paths).tobytes()).hexdigest()[:16]


def content_keys(files: ImageFiles, cache_dir: Path) -> Array:
    """64 bits of each file's digest. Many files are read once, and then only after a change."""
    paths = files.locations()

    def block(start: int) -> bytes:
        return b"".join(file_digest(path)[:8].ljust(8) for path in paths[start : start + _BLOCK])

    def read() -> dict[str, Array]:
        with ThreadPoolExecutor(_THREADS) as pool:
            return {"keys": np.frombuffer(b"".join(pool.map(block, range(0, len(paths), _BLOCK))), "<u8")}

    if len(paths) <= _BLOCK and files.sizes.sum() <= _QUICK_BYTES:
        return read()["keys"]
    return cached_arrays(cache_dir / "contents" / f"v1-{stamp(paths)}.npz", read)["keys"]


def too_many_to_read(on_disk: Sequence[ImageFiles]) -> bool:
    return sum(map(len, on_disk)) > MOST_FILES or sum(files.sizes.sum() for files in on_disk) > MOST_BYTES


def checksum(data: ImageData, cache_dir: Path) -> str | None:
    """A digest of every label and byte, the same for every copy. None past `MOST_FILES` or `MOST_BYTES`.

    A run stores it. If it differs later under the same fingerprint, the run was trained on other images.
    """
    on_disk = [split.images for split in data.parts if isinstance(split.images, ImageFiles)]
    if too_many_to_read(on_disk):
        return None
    contents = b"".join(content_keys(files, cache_dir).tobytes() for files in on_disk)
    return hashlib.sha256(data.fingerprint.encode() + contents).hexdigest()[:16]
