"""Holds a signal back until the step has ended and the checkpoint is written."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
_REQUEUE_SECONDS = 120


class Stopped(BaseException):
    """The run is saved and the process should end. Not an Exception, so that it ends a sweep too."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


class DeferredSignals:
    def __init__(self, on_arrival: Callable[[int], object] | None = None) -> None:
        self.pending = 0
        self._on_arrival = on_arrival
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in STOPPING:
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT == self.pending:
            raise KeyboardInterrupt  # A second Ctrl-C does not wait.
        # Pre-emption sends SIGTERM and the request to requeue together; the request must not be lost.
        if number != signal.SIGTERM or not self.pending:
            self.pending = number
        if self._on_arrival:
            self._on_arrival(number)

    def deliver(self, number: int, is_main: bool) -> None:
        """Call the handler that was there before, such as submitit's, or else stop.

        submitit requeues and exits on SIGUSR2, and ignores SIGTERM, after which training goes on.
        """
        if self.pending == number:
            self.pending = 0
        handler = self._previous.get(number)
        if not callable(handler) or handler is signal.default_int_handler:
            raise Stopped(number)
        handler(number, None)
        if number == getattr(signal, "SIGUSR2", None) and not is_main:
            # Leaving first could make SLURM end rank 0 before it has requeued the job.
            self.pending, deadline = 0, time.monotonic() + _REQUEUE_SECONDS
            while not self.pending and time.monotonic() < deadline:
                time.sleep(0.1)
            raise Stopped(number)
