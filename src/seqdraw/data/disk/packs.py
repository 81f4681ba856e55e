"""Keeps many images in one file, a pack, because clusters limit the number of files as well as their size.

A pack is the images' bytes, one after another. An image's location looks like a path through the pack, and says all
that is needed to read it: `folder/images.pack/START+SIZE-NAME`. So a location serves wherever a file's path does, as
long as it is read with `open_image`.
"""

import errno
import io
import os
import re
from pathlib import Path
from typing import BinaryIO, NamedTuple

PACK = "images.pack"
_PLACE = re.compile(r"(\d+)\+(\d+)-")


class Place(NamedTuple):
    pack: str
    start: int
    size: int


def append(pack: BinaryIO, name: str, content: bytes) -> str:
    """Writes an image to an open pack, and returns its location from the pack's folder. `name` has no slash."""
    start = pack.tell()
    pack.write(content)
    return f"{PACK}/{start}+{len(content)}-{name}"


def place_of(location: str) -> Place | None:
    """None for the path of an ordinary file."""
    pack, name = os.path.split(location)
    match = _PLACE.match(name) if pack.endswith(PACK) else None
    return Place(pack, int(match[1]), int(match[2])) if match else None


def open_image(location: Path | str) -> BinaryIO:
    """Opens an image for reading, whether it is a file or lies in a pack."""
    place = place_of(os.fspath(location))
    if place is None:
        return open(location, "rb")  # noqa: PTH123  A million Path objects are slow.
    with open(place.pack, "rb", buffering=0) as pack:  # noqa: PTH123
        pack.seek(place.start)
        content = pack.read(place.size)
    if len(content) < place.size:
        raise OSError(errno.EIO, "its pack is cut short: delete the folder that holds it, so that it is made again")
    return io.BytesIO(content)
