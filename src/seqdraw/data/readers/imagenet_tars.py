"""ImageNet's official training archive, which holds a tar for each class. Each becomes a pack in the cache."""

import logging
import re
import tarfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tqdm import tqdm

from seqdraw.data.disk import archives
from seqdraw.data.disk.cache import cached_folder
from seqdraw.data.disk.image_writer import writing_images
from seqdraw.data.disk.listing import images_under, is_clutter, is_image
from seqdraw.data.disk.shard_formats import tar_files
from seqdraw.data.phrases import counted, some
from seqdraw.errors import UserError
from seqdraw.files import read_text, write_text

log = logging.getLogger(__name__)
_CLASS_TAR = re.compile(r"n\d{8}\.tar")
_LOCATIONS = "images.pack.txt"


class ClassTar(NamedTuple):
    """A class's tar: a file, or a `member` of one. `target` is its folder in the cache."""

    archive: Path
    member: tarfile.TarInfo | None
    size: int
    target: Path


def loose_tars(parent: Path) -> list[Path]:
    return sorted(file for file in parent.glob("n*.tar") if _CLASS_TAR.fullmatch(file.name))


def class_tars(source: Path, cache_dir: Path) -> list[ClassTar]:
    """The classes that are still tars, inside the official archive or where it was unpacked one level."""
    if source.is_dir():
        loose = [file for file in loose_tars(source) if not file.with_suffix("").is_dir()]
        return [
            ClassTar(file, None, file.stat().st_size, archives.place_for(file, cache_dir) / file.stem) for file in loose
        ]
    with archives.reading(source), tarfile.open(source) as tar:
        files = {PurePosixPath(member.name).name: member for member in archives.tar_members(tar) if member.isfile()}
    files = {name: member for name, member in files.items() if not is_clutter(name)}
    others = [name for name in files if not _CLASS_TAR.fullmatch(name)]
    if others or not files:
        raise UserError(
            f"{source} should hold a <wnid>.tar for each class, but has {some(others) if files else 'nothing'}. "
            "Get the official archive, or unpack this one to train/<wnid>/."
        )
    place = archives.place_for(source, cache_dir)
    classes = place.with_name(f"{place.name}-classes")
    return [ClassTar(source, member, member.size, classes / Path(name).stem) for name, member in files.items()]


def unpack_tars(tars: list[ClassTar], val_source: Path, cache_dir: Path) -> None:
    """Unpacks the classes, and the validation images if they are an archive. A kill loses the work on one class."""
    waiting = [tar for tar in tars if not tar.target.is_dir()]
    val = [val_source] if val_source.is_file() and not archives.place_for(val_source, cache_dir).is_dir() else []
    if not (waiting or val):
        return
    sources = list(dict.fromkeys([*(tar.archive for tar in waiting), *val]))
    needed = sum(tar.size for tar in waiting) + sum(archives.unpacked_size(archive, cache_dir) for archive in val)
    archives.check_room(sources, needed, cache_dir)
    for archive in val:
        archives.unpacked(archive, cache_dir)
    log.info("Unpacking %s into %s", counted(len(waiting), "class", "classes"), cache_dir / "unpacked")
    for tar in tqdm(waiting, desc="unpack", unit="class", leave=False, disable=None):
        cached_folder(tar.target, partial(_unpack_class, tar))


def _unpack_class(tar: ClassTar, folder: Path) -> None:
    name = f"{tar.member.name} in {tar.archive}" if tar.member else str(tar.archive)
    with archives.reading(name), ExitStack() as stack:
        opened = stack.enter_context(tarfile.open(tar.archive)).extractfile(tar.member) if tar.member else None
        with writing_images(name, folder, tar.size, packed=True) as writer:
            for file, content in tar_files(name, opened):
                if is_image(file):
                    writer.add(file, content)
    write_text(folder / _LOCATIONS, "\n".join(writer.locations), "cache_dir")


def class_images(folder: Path, root: Path) -> list[str]:
    """The images of a class's folder, which has files or a pack. From `root`, or absolute if they are not under it."""
    if not (folder / _LOCATIONS).is_file():
        return list(images_under(folder, root))
    prefix = (folder.relative_to(root) if folder.is_relative_to(root) else folder.absolute()).as_posix()
    return [f"{prefix}/{location}" for location in read_text(folder / _LOCATIONS).split()]
