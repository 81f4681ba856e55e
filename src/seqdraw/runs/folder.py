"""The files of one run. `docs/runs.md` describes them."""

import errno
import json
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import yaml
from filelock import Timeout

from seqdraw.errors import UserError, WrongEncoding
from seqdraw.files import FORMAT, atomic_write, read_text, write_json, write_text, writing
from seqdraw.locks import lock
from seqdraw.migrate.records import upgraded_record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BACKBONE_FILE = "backbone.safetensors"
FINAL = ("finished", "diverged")
_AFRESH = "Restore it, or add rerun=true to set the folder aside and start afresh."
_UNREADABLE = (
    *(pickle.UnpicklingError, zipfile.BadZipFile, RuntimeError, EOFError),
    *(OSError, LookupError, TypeError, ValueError),
)
_REQUIRED = {
    "run.json": {"id", "settings", "provenance"},
    "result.json": {"status", "metrics", "provenance"},
    "sources.json": {"seqdraw", "modules"},
}


class Damaged(UserError):
    pass


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.pt"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Locks the run. The lock file lies outside its folder, because a rerun moves that folder."""
        path = self.path.parent / ".locks" / f"{self.path.name}.lock"
        with ExitStack() as stack:
            try:
                with writing(path.parent):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(lock(path, timeout=1))
            except Timeout:
                raise UserError(
                    f"Another process is running {self.path}. Wait for it or stop it, or use another seed or tag."
                ) from None
            yield

    def set_aside(self) -> Path:
        replaced = self.path.parent / ".replaced"
        replaced.mkdir(exist_ok=True)
        places = (replaced / f"{self.path.name}.{number}" for number in count(1))
        return self.path.rename(next(place for place in places if not place.exists()))

    def read(self, name: str) -> dict[str, Any] | None:
        """Returns one of the JSON files in today's format, or None if it is not there."""
        path = self.path / name
        try:
            record = json.loads(read_text(path))
            self._check_format(record, path)
            if not record.keys() >= _REQUIRED.get(name, set()):
                raise KeyError(name)
            if name == "run.json":
                record = upgraded_record(record, self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (json.JSONDecodeError, WrongEncoding, LookupError, TypeError, AttributeError):
            raise Damaged(f"{path} is damaged. {_AFRESH}") from None
        return record

    def read_if_whole(self, name: str) -> dict[str, Any] | None:
        """A damaged record can be written again from the checkpoint, so the training is not lost with it."""
        try:
            return self.read(name)
        except Damaged:
            if not self.checkpoint.exists():
                raise
            return None

    def final_result(self) -> dict[str, Any] | None:
        result = self.read_if_whole("result.json")
        return result if result and result.get("status") in FINAL else None

    def write(self, name: str, record: dict[str, Any]) -> None:
        write_json(self.path / name, {"format": FORMAT} | record)

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def write_lines(self, name: str, records: list[dict[str, Any]]) -> None:
        """Rewritten whole from what the checkpoint holds, so that a resume cannot repeat a line."""
        write_text(self.path / name, "".join(json.dumps(record, allow_nan=False) + "\n" for record in records))

    def write_bytes(self, name: str, content: bytes) -> None:
        with atomic_write(self.path / name) as file:
            file.write(content)

    def write_figure(self, name: str, figure: "Figure") -> Path:
        path = self.path / f"{name}.png"
        with atomic_write(path) as file:
            figure.savefig(file, format="png", dpi=110)
        return path

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        try:
            with atomic_write(self.checkpoint, is_locked=True) as file:
                torch.save({"format": FORMAT} | state, file)
        except (OSError, RuntimeError) as error:  # torch turns a failed write into a RuntimeError.
            cause = error if isinstance(error, OSError) else error.__context__
            if not isinstance(cause, OSError) or cause.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise UserError(
                f"No room for {self.checkpoint} ({cause.strerror}). The last checkpoint is intact: "
                "free some space and run the same command again."
            ) from None

    def steps_saved(self) -> int:
        state = self.load_checkpoint(mmap=True)
        return state["progress"]["step"] if state else 0

    def load_checkpoint(self, mmap: bool = False) -> dict[str, Any] | None:
        if not self.checkpoint.exists():
            return None
        try:
            with zipfile.ZipFile(self.checkpoint) as archive:
                # torch stores checksums but does not read them. A look at the progress need not either.
                if not mmap and archive.testzip():
                    raise zipfile.BadZipFile
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True, mmap=mmap)
            self._check_format(state, self.checkpoint)
        except UserError:
            raise
        except _UNREADABLE:
            raise Damaged(f"{self.checkpoint} is damaged, or holds more than tensors. {_AFRESH}") from None
        return state

    @staticmethod
    def _check_format(record: dict[str, Any], path: Path) -> None:
        if record["format"] > FORMAT:
            raise UserError(f"{path} has format {record['format']}, from a later seqdraw. Upgrade to open it.")
