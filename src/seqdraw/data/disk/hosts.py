"""The two kinds of source of a data set: a file at an address, which pooch gets, and files on Hugging Face."""

import logging
import re
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from seqdraw import __version__
from seqdraw.data.disk.cache import require_room, size_of
from seqdraw.data.disk.progress import Progress
from seqdraw.data.disk.retries import HostError, patiently
from seqdraw.files import writing

if TYPE_CHECKING:
    from huggingface_hub import HfFileMetadata

log = logging.getLogger(__name__)
SILENT_SECONDS = 15.0
_CHUNK_BYTES = 2**16
_THREADS = 8
_ALGORITHMS = {32: "md5", 64: "sha256"}  # by the length of a checksum
_WRONG_CHECKSUM = "the file arrived with a wrong checksum"
_Token = str | Literal[False]


@dataclass(frozen=True)
class Link:
    """A file at an address."""

    url: str
    name: str
    checksum: str

    def __str__(self) -> str:
        return urlsplit(self.url).netloc

    def folder(self, cache_dir: Path) -> Path:
        return cache_dir / "downloads" / self.checksum

    def found(self, cache_dir: Path) -> Path | None:
        return self.folder(cache_dir) if (self.folder(cache_dir) / self.name).is_file() else None

    def get(self, cache_dir: Path) -> None:
        import pooch

        pooch.get_logger().setLevel(logging.WARNING)
        statuses: list[int] = []

        def inspect(response: Any, **_: object) -> None:
            """Runs when the headers have arrived, before a byte of the file is written."""
            statuses.append(response.status_code)
            if response.status_code != 200:
                return
            if response.headers.get("Content-Type", "").startswith("text/html"):  # A full quota, or a guest network.
                raise HostError("it sent a web page in place of the file")
            _require_room_for(self.name, int(response.headers.get("Content-Length", 0)), 0, cache_dir)

        def fetch() -> None:
            headers = {"User-Agent": f"seqdraw/{__version__}", "Accept-Encoding": "identity"}
            with _arriving(self.folder(cache_dir) / self.name) as file, Progress("download") as progress:
                downloader = pooch.HTTPDownloader(
                    progress, _CHUNK_BYTES, timeout=SILENT_SECONDS, headers=headers, hooks={"response": inspect}
                )
                checksum = f"{_ALGORITHMS[len(self.checksum)]}:{self.checksum}"
                try:
                    pooch.retrieve(self.url, checksum, file.name, file.parent, downloader=downloader)
                except ValueError as error:
                    if type(error) is ValueError:  # pooch has no class of its own for a checksum that differs.
                        raise HostError(_WRONG_CHECKSUM) from None
                    raise
                file.chmod(file.parent.stat().st_mode & 0o666)  # pooch's is private, and a cache may be shared.

        log.info("Downloading %s", self.url)
        patiently(fetch, has_answered=lambda: bool(statuses))


@dataclass(frozen=True)
class HubFiles:
    """Files in one folder of a Hugging Face data set, at a commit."""

    repository: str
    commit: str
    files: Mapping[str, tuple[str, ...]]  # the checksums that each may have; with none, the hub's own is used

    def __str__(self) -> str:
        return f"{self.repository} on Hugging Face"

    def folder(self, cache_dir: Path) -> Path:
        """A lone file lies where a `Link` to it would put it."""
        checksums, *others = self.files.values()
        is_lone = len(checksums) == 1 and not others
        name = checksums[0] if is_lone else f"{PurePosixPath(self.repository).name}-{self.commit[:12]}"
        return cache_dir / "downloads" / name

    def found(self, cache_dir: Path) -> Path | None:
        """In our cache, or else in Hugging Face's own."""
        if not self._absent(cache_dir):
            return self.folder(cache_dir)
        from huggingface_hub import try_to_load_from_cache

        for file in self.files:
            path = try_to_load_from_cache(self.repository, file, revision=self.commit, repo_type="dataset")
            if not isinstance(path, str):
                return None
        return Path(str(path)).parent

    def get(self, cache_dir: Path) -> None:
        """Sends the user's token only if it is needed, because the hub refuses a stale one even for public files."""
        from huggingface_hub import get_token

        if hub_is_offline():
            raise HostError("HF_HUB_OFFLINE is set")
        token: _Token = False
        while True:
            try:
                return self._get_as(token, cache_dir)
            except HostError as error:
                if error.status not in (401, 403):
                    raise
                if token or not get_token():
                    raise HostError(f"{error}. {self._login_steps(has_token=bool(token))}") from None
            token = str(get_token())

    def _get_as(self, token: _Token, cache_dir: Path) -> None:
        targets = self._absent(cache_dir)
        first, *others = targets
        described = [self._describe(first, token, has_answered=False)]  # Alone, so that a dead host is asked once.
        with ThreadPoolExecutor(_THREADS) as pool:
            described += pool.map(partial(self._describe, token=token, has_answered=True), others)
        present = sum(size_of(file) for file in self.folder(cache_dir).glob("*"))
        _require_room_for(str(self), present + sum(one.size or 0 for one in described), present, cache_dir)
        for number, (file, metadata) in enumerate(zip(targets, described, strict=True), 1):
            log.info("Downloading %s%s", self._url(file), f" ({number} of {len(targets)})" if others else "")
            patiently(partial(self._fetch, file, metadata, token, targets[file]), has_answered=lambda: True)

    def _describe(self, file: str, token: _Token, has_answered: bool) -> "HfFileMetadata":
        from huggingface_hub import get_hf_file_metadata

        metadata = patiently(
            lambda: get_hf_file_metadata(self._url(file), token=token, timeout=SILENT_SECONDS), lambda: has_answered
        )
        if metadata.commit_hash is None:
            raise HostError("the answer is not Hugging Face's: check HF_ENDPOINT, and any proxy")
        if metadata.size is None and not self._checksums(file, metadata):
            raise HostError(f"it states neither a size nor a checksum for {file}, so the file could not be checked")
        return metadata

    def _fetch(self, file: str, metadata: "HfFileMetadata", token: _Token, target: Path) -> None:
        from huggingface_hub import hf_hub_download
        from pooch import file_hash

        with _arriving(target) as arrival:
            # It checks the size, but no checksum.
            downloaded = hf_hub_download(
                self.repository,
                file,
                repo_type="dataset",
                revision=self.commit,
                local_dir=arrival.parent / "hub",
                token=token,
                tqdm_class=Progress,
            )
            checksums = self._checksums(file, metadata)
            if checksums and file_hash(downloaded, _ALGORITHMS[len(checksums[0])]) not in checksums:
                raise HostError(_WRONG_CHECKSUM)
            Path(downloaded).rename(arrival)

    def _checksums(self, file: str, metadata: "HfFileMetadata") -> tuple[str, ...]:
        """The pinned ones, or else the SHA-256 that the hub states for a large file."""
        return self.files[file] or tuple(re.findall(r"^[0-9a-f]{64}$", metadata.etag or ""))

    def _url(self, file: str) -> str:
        from huggingface_hub import hf_hub_url

        return hf_hub_url(self.repository, file, repo_type="dataset", revision=self.commit)

    def _absent(self, cache_dir: Path) -> dict[str, Path]:
        targets = {file: self.folder(cache_dir) / PurePosixPath(file).name for file in self.files}
        return {file: target for file, target in targets.items() if not target.is_file()}

    def _login_steps(self, has_token: bool) -> str:
        state = "It refused this machine's login" if has_token else "This machine has no login"
        return (
            f"{state}: (1) sign in at https://huggingface.co/datasets/{self.repository} and accept the terms there, "
            "(2) make a token of type Read at https://huggingface.co/settings/tokens, "
            "(3) give it to `hf auth login` or set HF_TOKEN to it, and (4) run this command again"
        )


def hub_is_offline() -> bool:
    from huggingface_hub import constants

    return bool(constants.HF_HUB_OFFLINE)


@contextmanager
def _arriving(target: Path) -> Iterator[Path]:
    """Gives a path in an empty folder. The file that is there at the end becomes `target`, and the rest is deleted.

    The caller holds the download's lock, so whatever the folder holds at first was left by a process that was killed.
    """
    staging = target.parent.with_name(f".{target.parent.name}.partial")
    with writing(target, "cache_dir"):
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging / target.name
            target.parent.mkdir(exist_ok=True)
            (staging / target.name).replace(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _require_room_for(what: str, size: int, present: int, cache_dir: Path) -> None:
    """Images hardly shrink, so the unpacked copy takes as much again."""
    require_room(f"Downloading and unpacking {what}", 2 * size - present, cache_dir)
