"""Calls a function in a process of its own, so that its crash or kill is only its own failure."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import IO, Any, TextIO

import cloudpickle

from seqdraw.engine.signals import STOPPING, Stopped
from seqdraw.files import atomic_write

_STOPPED = 75  # sysexits' "try again later"
_START = "import sys; sys.path[:] = sys.argv[2:]; del sys.argv[2:]; import seqdraw.cluster.child as it; it.main()"


class RunLost(RuntimeError):
    """The run's process or job ended before the run did."""


@dataclass(frozen=True)
class Call:
    """Stays pickled until the child has it, so that the processes in between need not import torch."""

    pickled: bytes
    import_path: list[str]

    @classmethod
    def of(cls, function: Callable[[], object], snapshot: Path) -> "Call":
        """The user's own modules import as they do here, and seqdraw comes from the snapshot."""
        return cls(cloudpickle.dumps(function), [str(snapshot), *(str(Path(entry).absolute()) for entry in sys.path)])


@dataclass(frozen=True)
class Outcome:
    """What a call returned or raised, on disk."""

    stem: Path

    @property
    def returned(self) -> Path:
        return self.stem.with_name(f"{self.stem.name}.returned.pkl")

    @property
    def raised(self) -> Path:
        return self.stem.with_name(f"{self.stem.name}.raised.pkl")

    def record(self, value: object) -> None:
        with atomic_write(self.returned) as file:
            cloudpickle.dump(value, file)

    def record_error(self, error: Exception) -> None:
        try:
            content = cloudpickle.dumps(error)
            pickle.loads(content)
        except Exception:  # Such as an exception whose constructor takes other arguments than it stores.
            content = pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
        with atomic_write(self.raised) as file:
            file.write(content)

    def get(self) -> Any:
        if self.returned.exists():
            return pickle.loads(self.returned.read_bytes())
        raise pickle.loads(self.raised.read_bytes())


class Child:
    def __init__(self, call: Call, outcome: Outcome, environment: dict[str, str], label: str | None) -> None:
        """With a label, each line that the child prints starts with it."""
        self._outcome = outcome
        outcome.raised.unlink(missing_ok=True)
        output = subprocess.PIPE if label else None
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-c", _START, str(outcome.stem), *call.import_path],
            env=os.environ | environment | {"SEQDRAW_LAUNCHED": "1"},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
        )
        streams = ((self._process.stdout, sys.stdout), (self._process.stderr, sys.stderr)) if label else ()
        self._relays = [threading.Thread(target=_relay, args=(label, *pair), daemon=True) for pair in streams]
        for relay in self._relays:
            relay.start()
        assert self._process.stdin
        self._lifeline = self._process.stdin
        with suppress(BrokenPipeError):
            pickle.dump(call.pickled, self._lifeline)
            self._lifeline.flush()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def send(self, number: int) -> None:
        self._process.send_signal(number)

    def close(self) -> None:
        """Kills the child if it still runs. Afterwards there is an outcome, however it ended."""
        self._process.kill()
        status = self._process.wait()
        with suppress(BrokenPipeError):
            self._lifeline.close()
        for relay in self._relays:
            relay.join(2)  # A process that the child left behind may hold the pipe open.
        if not (self._outcome.returned.exists() or self._outcome.raised.exists()):
            self._outcome.record_error(RunLost(f"Its process {_fate(status)}. The same command resumes it."))


def _fate(status: int) -> str:
    if status >= 0:
        return "was stopped by a signal" if status == _STOPPED else f"exited with status {status}"
    hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"


def _relay(label: str, source: IO[bytes], target: TextIO) -> None:
    # Text mode ends a line at a progress bar's carriage return too.
    with source, open(source.fileno(), errors="replace", closefd=False) as lines:
        for line in lines:
            if line.strip():
                with suppress(OSError, ValueError):  # Keep reading, or the child would block on a full pipe.
                    target.write(f"{label} {line.rstrip()}\n")
                    target.flush()


def main() -> None:
    outcome = Outcome(Path(sys.argv.pop()))
    try:
        for number in STOPPING:
            signal.signal(number, _stop)
        pickled = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_stop_when_orphaned, daemon=True).start()
        outcome.record(pickle.loads(pickled)())
    except (Stopped, KeyboardInterrupt):
        raise SystemExit(_STOPPED) from None
    except Exception as error:
        outcome.record_error(error)
        os._exit(1)  # An orderly exit would close the group of ranks, which may wait for peers that wait for this one.
    finally:
        for number in STOPPING:
            signal.signal(number, signal.SIG_IGN)


def _stop(number: int, frame: FrameType | None) -> None:
    """A signal may come twice, from its sender and from the parent. The second must not cut the clean-up short."""
    if not isinstance(sys.exception(), Stopped | SystemExit):
        raise Stopped(number)


def _stop_when_orphaned() -> None:
    os.read(0, 1)  # The parent sends nothing more, so this returns when it dies.
    os.kill(os.getpid(), signal.SIGINT)
