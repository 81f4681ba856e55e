"""Looks into archives, and unpacks them into the cache, never outside their folder."""

import gzip
import logging
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from seqdraw.data.disk.cache import cached_folder, free_space, require_room, source_key
from seqdraw.data.disk.listing import is_clutter, is_image
from seqdraw.data.phrases import some
from seqdraw.errors import UserError

log = logging.getLogger(__name__)
_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip")
_READABLE_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_DEFLATE64, _ENCRYPTED = 9, 0x1
_MOST_PADDING = 2**22
_BY_HAND = "Unpack it with 7-Zip or unzip, and set data_dir to the folder."


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and not is_clutter(path.name) and path.is_file()


def place_for(archive: Path, cache_dir: Path) -> Path:
    return cache_dir / "unpacked" / f"{archive.name.split('.')[0]}-{source_key([archive])}"


def unpacked(archive: Path, cache_dir: Path) -> Path:
    def unpack(folder: Path) -> None:
        with reading(archive):
            check_room([archive], unpacked_size(archive, cache_dir), cache_dir)
            log.info("Unpacking %s into %s", archive, folder.parent)
            if _is_zip(archive):
                _unpack_zip(archive, folder)
            else:
                _unpack_tar(archive, folder)

    return cached_folder(place_for(archive, cache_dir), unpack)


def contains(archive: Path, patterns: Iterable[str]) -> bool:
    """Whether each of the patterns occurs in some entry's name. It reads no further than it must."""
    wanted = [re.compile(pattern) for pattern in patterns]
    for name in entry_names(archive):
        if not (wanted := [pattern for pattern in wanted if not pattern.search(name)]):
            return True
    return False


def entry_names(archive: Path) -> Iterator[str]:
    """Of the files, without unpacking any."""
    with reading(archive):
        if _is_zip(archive):
            with zipfile.ZipFile(archive) as zipped:
                yield from (entry.filename for entry in _zip_files(zipped))
        else:
            with tarfile.open(archive) as tar:
                yield from (_slashed(member.name) for member in tar_members(tar) if not member.isdir())


def unpacked_size(archive: Path, cache_dir: Path) -> int:
    """In bytes. A compressed tar must be read through for it, which stops once `cache_dir` is known to be too small."""
    if _is_zip(archive):
        with zipfile.ZipFile(archive) as zipped:
            return sum(entry.file_size for entry in zipped.infolist())
    size, free = 0, free_space(cache_dir)
    with reading(archive), tarfile.open(archive) as tar:
        for member in tar:
            size += member.size
            if size > free:
                break
    return size


def check_room(archives: list[Path], needed: int, cache_dir: Path) -> None:
    require_room(f"Unpacking {some(archives)}", needed, cache_dir)


@contextmanager
def reading(archive: Path | str) -> Iterator[None]:
    """Turns the many ways in which an archive can be broken into one message."""
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        # Windows' own zips of over 4 GB can be whole and still have an index that Python rejects.
        other = f" If other programs open it: {_BY_HAND.lower()}" if isinstance(error, zipfile.BadZipFile) else ""
        raise UserError(f"{archive} is damaged or half downloaded ({error!r}). Get it again.{other}") from None


def tar_members(tar: tarfile.TarFile, strict: bool = False) -> Iterator[tarfile.TarInfo]:
    """tarfile takes a cut or a broken header for the end, so check that only the closing padding follows.

    That goes by its length. If `strict`, it must also be all zeros, and follow a member.
    """
    end = 0
    for member in tar:
        end = member.offset_data + member.size + -member.size % tarfile.BLOCKSIZE
        yield member
    assert tar.fileobj is not None
    if strict and (not end or tar.fileobj.read(_MOST_PADDING).strip(b"\0")):
        raise tarfile.ReadError("a header is broken or absent")
    tar.fileobj.seek(0, os.SEEK_END)  # type: ignore[call-arg]  # Also makes gzip check its trailer.
    if not tarfile.BLOCKSIZE <= tar.fileobj.tell() - end <= _MOST_PADDING:
        raise tarfile.ReadError("it ends early")


def _unpack_tar(archive: Path, folder: Path) -> None:
    special = []

    def files(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
        for member in tar_members(tar):
            if member.isdir():
                continue
            member.name = _inside(str(archive), member.name)
            if member.isfile() or member.islnk():
                yield member
            elif not any(map(is_clutter, PurePosixPath(member.name).parts)):
                special.append(member)

    with tarfile.open(archive) as tar:
        tar.extractall(folder, files(tar), filter="data")
    # Links come last, so that no file is written through one. A link may lead to another.
    while made := {member.name for member in special if member.issym() and _link_inside(member, folder.resolve())}:
        special = [member for member in special if member.name not in made]
    names = [member.name for member in special]
    if needed := [name for name in names if is_image(name) or not PurePosixPath(name).suffix]:
        raise UserError(
            f"{archive} lacks the content of {some(needed)}, which is a link to something outside it, or a device. "
            "Make the archive again with `tar --dereference`, or unpack it by hand and set data_dir to the folder."
        )
    if names:
        log.info("Left out links or devices of %s that are not images: %s.", archive, some(names))


def _link_inside(member: tarfile.TarInfo, folder: Path) -> bool:
    """Makes a symbolic link if it lies in `folder` and leads to something that is there. Returns whether it did."""
    parent = Path(os.path.realpath((folder / member.name).parent))
    link, target = parent / PurePosixPath(member.name).name, Path(os.path.realpath(parent / member.linkname))
    if not (parent.is_relative_to(folder) and target.is_relative_to(folder) and target.exists()) or link.exists():
        return False
    parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.relpath(target, parent))
    return True


def _unpack_zip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as zipped:
        entries = _zip_files(zipped)
        for entry in entries:
            _inside(str(archive), entry.filename)
            if entry.flag_bits & _ENCRYPTED:
                raise UserError(f"{archive} needs a password. {_BY_HAND}")
            if (method := entry.compress_type) not in _READABLE_METHODS:
                name = "Deflate64, as Windows does for large folders" if method == _DEFLATE64 else f"method {method}"
                raise UserError(f"{archive} is compressed with {name}, which Python cannot read. {_BY_HAND}")
        zipped.extractall(folder, entries)


def _zip_files(zipped: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    for entry in zipped.infolist():
        entry.filename = _slashed(entry.filename)
    return [entry for entry in zipped.infolist() if not entry.is_dir()]


def _is_zip(archive: Path) -> bool:
    return archive.suffix.lower() == ".zip"


def _slashed(name: str) -> str:
    """PowerShell writes backslashes."""
    return name.replace("\\", "/")


def _inside(archive: str, name: str) -> str:
    """The libraries would rename or skip such an entry without a word."""
    path = PurePosixPath(_slashed(name))
    if path.is_absolute() or ".." in path.parts:
        raise UserError(f"{archive} has an entry that leads outside it, {name!r}. Get a clean copy.")
    return str(path)
