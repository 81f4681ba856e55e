"""Finds a data set under `data_dir`, which is never written to: as a folder, an archive or a download."""

import gzip
import hashlib
import http.client
import logging
import shutil
import tarfile
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from tqdm import tqdm

from seqdraw.data.cache import cached_folder, source_key
from seqdraw.data.listing import is_clutter, subfolders
from seqdraw.errors import UserError

log = logging.getLogger(__name__)
_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip")
_SEARCH_DEPTH = 2


def locate(data_dir: Path, cache_dir: Path, hints: tuple[str, ...], holds: Callable[[Path], bool]) -> Path | None:
    """The folder for which `holds` is true.

    It is `data_dir`, or a folder or an archive in it whose name has one of the `hints`. Those come first,
    since a parent folder may hold other data sets that look alike.
    """

    def hinted(path: Path) -> bool:
        return any(hint in path.name.lower() for hint in hints) and not is_clutter(path.name)

    def walk(folder: Path, depth: int, wanted: Callable[[Path], bool]) -> Iterator[Path]:
        for child in filter(wanted, subfolders(folder) if depth else ()):
            yield from walk(child, depth - 1, wanted)
        yield folder

    if data_dir.is_file():
        archives = [data_dir]
    else:
        folders = list(walk(data_dir, _SEARCH_DEPTH, hinted)) if data_dir.is_dir() else []
        if found := next(filter(holds, folders), None):
            return found
        files = [file for folder in folders for file in sorted(folder.iterdir()) if is_archive(file)]
        # In the data set's own folder, a lone archive may have any name.
        alone = len(files) == 1 and (hinted(files[0].parent.resolve()) or not subfolders(files[0].parent))
        archives = files if alone else list(filter(hinted, files))
    for archive in archives:
        folder = unpacked(archive, cache_dir)
        if found := next(filter(holds, reversed(list(walk(folder, _SEARCH_DEPTH, lambda _: True)))), None):
            return found
    return None


def not_found(name: str, data_dir: Path, expected: str) -> UserError:
    where = f"in {data_dir.absolute()}" + ("" if data_dir.exists() else ", which does not exist")
    return UserError(f"Found no {name} {where}. Put {expected} there, or set data_dir to where it is.")


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_ARCHIVE_SUFFIXES) and not is_clutter(path.name) and path.is_file()


def unpacked(archive: Path, cache_dir: Path) -> Path:
    name = f"{archive.name.split('.')[0]}-{source_key([archive])}"
    return cached_folder(cache_dir / "unpacked" / name, lambda folder: _unpack(archive, folder))


def _unpack(archive: Path, folder: Path) -> None:
    log.info("Unpacking %s into %s", archive, folder.parent)
    try:
        for name, content in _members(archive):
            member = PurePosixPath(name.replace("\\", "/"))
            if member.is_absolute() or ".." in member.parts:
                raise UserError(f"{archive} has an entry that leads outside it, {name!r}. Get a clean copy.")
            (folder / member).parent.mkdir(parents=True, exist_ok=True)
            with (folder / member).open("wb") as output:
                shutil.copyfileobj(content, output)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{archive} is damaged or half downloaded ({error!r}). Get it again.") from None


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Regular files only: links and devices are never made."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield entry.filename, zipped.open(entry)
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if (member.isfile() or member.islnk()) and (content := tar.extractfile(member)):
                yield member.name, content
        # tarfile takes a cut between entries for the end. Reading on makes gzip check its trailer.
        while tar.fileobj and tar.fileobj.read(2**20):
            pass


def downloaded(url: str, md5: str, cache_dir: Path) -> Path:
    """Raises ConnectionError if the transfer fails or its checksum is wrong."""
    name = url.rsplit("/", 1)[-1]

    def fetch(folder: Path) -> None:
        log.info("Downloading %s into %s", url, folder.parent)
        digest = hashlib.md5(usedforsecurity=False)
        with (folder / name).open("wb") as output:
            for chunk in _chunks(url):
                digest.update(chunk)
                output.write(chunk)
        if digest.hexdigest() != md5:
            raise ConnectionError("the file arrived with a wrong checksum")

    return cached_folder(cache_dir / "downloads" / md5, fetch) / name


def _chunks(url: str) -> Iterator[bytes]:
    try:
        with (
            urllib.request.urlopen(url, timeout=15) as response,
            tqdm(total=response.length, unit="B", unit_scale=True, desc="download", leave=False) as bar,
        ):
            while chunk := response.read(2**18):
                bar.update(len(chunk))
                yield chunk
    except (OSError, http.client.HTTPException) as error:
        raise ConnectionError(str(getattr(error, "reason", error))) from None
