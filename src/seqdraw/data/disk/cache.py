"""Things built once for all jobs that share a cache folder: under a lock, and whole or not at all."""

import hashlib
import logging
import math
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from seqdraw.data.images import Array
from seqdraw.errors import UserError
from seqdraw.files import atomic_write, writing
from seqdraw.locks import lock

log = logging.getLogger(__name__)
Arrays = dict[str, Array]


def source_key(paths: Iterable[Path]) -> str:
    """Changes when one of the files or folders is replaced, or a folder gains or loses an entry."""
    digest = hashlib.sha256()
    for path in paths:
        status = path.stat()
        digest.update(repr((str(path.absolute()), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:16]


def cached_folder(folder: Path, build: Callable[[Path], object], key: str = "cache_dir") -> Path:
    """`key` is the setting that a message names if the disk refuses."""
    if not folder.is_dir():
        with building(folder, key):
            if not folder.is_dir():
                partial = folder.with_name(f".{folder.name}.partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                try:
                    build(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    return folder


def cached_arrays(file: Path, build: Callable[[], Arrays], fresh: Callable[[Arrays], bool] = bool) -> Arrays:
    """A cache that fails its checksums, or is no longer `fresh`, is built again."""
    if (arrays := read_arrays(file)) is not None and fresh(arrays):
        return arrays
    with building(file, "cache_dir"):
        if (arrays := read_arrays(file)) is None or not fresh(arrays):
            log.info("Building the cache %s", file)
            arrays = build()
            with atomic_write(file, "cache_dir", is_locked=True) as output:
                np.savez(output, **arrays)  # type: ignore[arg-type]
    return arrays


def read_arrays(file: Path, names: Iterable[str] | None = None) -> Arrays | None:
    """All of them, or those with `names`. None if the file is missing or damaged."""
    try:
        with file.open("rb") as source, np.load(source, allow_pickle=False) as stored:
            return {name: stored[name] for name in names or stored}
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def size_of(file: Path) -> int:
    """In bytes, and 0 if the file is absent."""
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def free_space(cache_dir: Path) -> float:
    """In bytes. Infinite on a network mount that reports no size at all."""
    existing = next(folder for folder in (cache_dir, *cache_dir.absolute().parents) if folder.exists())
    usage = shutil.disk_usage(existing)
    return usage.free if usage.total else math.inf


def require_room(work: str, needed: int, cache_dir: Path) -> None:
    """`work` opens the message, and `needed` is in bytes."""
    free = free_space(cache_dir)
    if free < needed:
        raise UserError(
            f"{work} needs {needed / 1e9:.3g} GB or more, and {cache_dir} has {free / 1e9:.3g} GB "
            "of free space. Free some, or set cache_dir to a larger disk."
        )


@contextmanager
def building(target: Path, key: str) -> Iterator[None]:
    with writing(target, key):
        target.parent.mkdir(parents=True, exist_ok=True)
        with lock(target.with_name(f".{target.name}.lock")):
            yield
