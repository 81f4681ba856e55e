"""Writes the images that come out of a shard or an archive into a folder of the cache: as files, or as one pack."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from seqdraw.data.disk import packs
from seqdraw.data.disk.cache import require_room, size_of
from seqdraw.files import atomic_write

_FILES_A_FOLDER = 1000
_LONGEST_NAME = 100


class ImageWriter:
    def __init__(self, source: str, folder: Path, checked_bytes: int, pack: BinaryIO | None) -> None:
        self._source, self._folder, self._checked_bytes, self._pack = source, folder, checked_bytes, pack
        self.locations: list[str] = []  # from the folder

    def add(self, name: str, content: bytes) -> None:
        self._checked_bytes -= len(content)
        if self._checked_bytes < 0:  # A compressed source can hold far more than it states.
            require_room(f"Unpacking more of {self._source}", len(content), self._folder)
        name = _plain_name(name)
        location = self._write_file(name, content) if self._pack is None else packs.append(self._pack, name, content)
        self.locations.append(location)

    def _write_file(self, name: str, content: bytes) -> str:
        subfolder, number = divmod(len(self.locations), _FILES_A_FOLDER)
        if number == 0:
            (self._folder / str(subfolder)).mkdir(exist_ok=True)
        location = f"{subfolder}/{number}-{name}"
        if size_of(self._folder / location) != len(content):  # Else a process wrote it before it was killed.
            (self._folder / location).write_bytes(content)
        return location


@contextmanager
def writing_images(source: str, folder: Path, checked_bytes: int, packed: bool) -> Iterator[ImageWriter]:
    """The caller holds the folder's lock, and has checked that the disk has room for `checked_bytes`."""
    if packed:
        with atomic_write(folder / packs.PACK, "cache_dir", is_locked=True) as pack:
            yield ImageWriter(source, folder, checked_bytes, pack)
    else:
        yield ImageWriter(source, folder, checked_bytes, None)


def _plain_name(name: str) -> str:
    """Without its folders, so that no name leads anywhere."""
    last = re.split(r"[/\\]", name)[-1]
    return re.sub(r"[^\w.-]", "_", last, flags=re.ASCII)[-_LONGEST_NAME:] or "image.jpg"
