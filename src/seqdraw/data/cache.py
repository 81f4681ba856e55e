"""Things built once for all jobs that share a cache folder: under a lock, and whole or not at all."""

import hashlib
import logging
import shutil
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from filelock import FileLock

from seqdraw.data.images import Array
from seqdraw.errors import UserError
from seqdraw.files import atomic_write

log = logging.getLogger(__name__)


def source_key(paths: Iterable[Path]) -> str:
    """Changes when one of the files or folders is replaced, or a folder gains or loses an entry."""
    digest = hashlib.sha256()
    for path in paths:
        status = path.stat()
        digest.update(repr((str(path.absolute()), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:16]


def cached_folder(folder: Path, build: Callable[[Path], object]) -> Path:
    if not folder.is_dir():
        with _lock(folder):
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


def cached_arrays(file: Path, build: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """A cache that fails its checksums is built again."""
    if (arrays := _read_arrays(file)) is not None:
        return arrays
    with _lock(file):
        if (arrays := _read_arrays(file)) is None:
            log.info("Building the cache %s", file)
            arrays = build()
            with atomic_write(file) as output:
                np.savez(output, **arrays)  # type: ignore[arg-type]
    return arrays


def _read_arrays(file: Path) -> dict[str, Array] | None:
    try:
        with file.open("rb") as source, np.load(source, allow_pickle=False) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def _lock(target: Path) -> FileLock:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot make {target.parent} ({error.strerror}). Set cache_dir to a writable folder."
        ) from None
    return FileLock(target.with_name(f".{target.name}.lock"))
