"""The files of one run. `docs/runs.md` describes them."""

import errno
import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import yaml
from filelock import FileLock, Timeout

from seqdraw.errors import UserError
from seqdraw.files import FORMAT, atomic_write, read_text, write_json, write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FINAL = ("finished", "diverged")
# The other keys of a line of metrics.jsonl.
NOT_METRICS = ("epoch", "step", "lr", "train_loss")
_AFRESH = "Restore it, or add rerun=true to set the folder aside and start afresh."


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.pt"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies. It lies outside the folder, which may move."""
        locks = self.path.parent / ".locks"
        try:
            locks.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot write to {self.path.parent} ({error.strerror}). Set out_dir elsewhere.") from None
        lock = FileLock(locks / f"{self.path.name}.lock")
        try:
            lock.acquire(timeout=1)
        except Timeout:
            raise UserError(
                f"Another process is running {self.path}. Wait for it or stop it, or use another seed or tag."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def set_aside(self) -> Path:
        shelf = self.path.parent / ".replaced"
        shelf.mkdir(exist_ok=True)
        places = (shelf / f"{self.path.name}.{number}" for number in count(1))
        return self.path.rename(next(place for place in places if not place.exists()))

    def read(self, name: str) -> dict[str, Any] | None:
        """`run.json` or `result.json`, if it is there."""
        path = self.path / name
        try:
            record = json.loads(read_text(path))
            self._check_format(record, path)
        except FileNotFoundError:
            return None
        except (json.JSONDecodeError, KeyError, TypeError):
            raise UserError(f"{path} is damaged. {_AFRESH}") from None
        return record

    def final_result(self) -> dict[str, Any] | None:
        result = self.read("result.json")
        return result if result and result.get("status") in FINAL else None

    def write(self, name: str, record: dict[str, Any]) -> None:
        write_json(self.path / name, {"format": FORMAT} | record)

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def write_lines(self, name: str, records: list[dict[str, Any]]) -> None:
        """Rewritten whole from what the checkpoint holds, so that a resume cannot repeat a line."""
        write_text(self.path / name, "".join(json.dumps(record, allow_nan=False) + "\n" for record in records))

    def write_figure(self, name: str, figure: "Figure") -> Path:
        with atomic_write(path := self.path / f"{name}.png") as file:
            figure.savefig(file, format="png", dpi=110)
        return path

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        try:
            with atomic_write(self.checkpoint) as file:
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
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True, mmap=mmap)
            self._check_format(state, self.checkpoint)
        except UserError:
            raise
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, TypeError, ValueError):
            raise UserError(f"{self.checkpoint} is damaged, or holds more than tensors. {_AFRESH}") from None
        return state

    @staticmethod
    def _check_format(record: dict[str, Any], path: Path) -> None:
        if record["format"] > FORMAT:
            raise UserError(f"{path} has format {record['format']}, from a later seqdraw. Upgrade to open it.")
