"""What a SLURM job does on its node: it starts its runs side by side, and requeues itself when all have saved."""

import math
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import submitit

from seqdraw.cluster.child import Call, Child, Outcome
from seqdraw.engine.signals import DeferredSignals, Stopped

_SHARE_OF_WARNING_TO_WAIT = 0.8


def outcome_of(folder: Path, job_id: str, number: int, rank: int = 0) -> Outcome:
    return Outcome(folder / f"{job_id}_{rank}_run{number}")


def save_and_go_on(function: Callable[[], object]) -> object:
    """SIGTERM may come long before a pre-emption, and a job that ended then would not be requeued."""
    signal.signal(signal.SIGTERM, lambda number, frame: None)
    return function()


@dataclass(frozen=True)
class Pack:
    """The runs of one job, by their number in the sweep. With several tasks, each calls this with the same one run."""

    runs: dict[int, Call]
    warning_seconds: int

    def __call__(self) -> None:
        job = submitit.JobEnvironment()
        requeue_signal = signal.Signals[f"SIG{job.USR_SIG}"]
        # Rank 0's record decides, so that after a requeue all ranks agree on what is left.
        left = [
            number for number in self.runs if not outcome_of(job.paths.folder, job.job_id, number).returned.exists()
        ]
        outcomes = {number: outcome_of(job.paths.folder, job.job_id, number, job.global_rank) for number in left}
        # Counts the finished runs too: on a CPU, a run's bits depend on its threads.
        share = {"SEQDRAW_RUNS_SHARING_CPUS": str(len(self.runs))}
        children: list[Child] = []

        def forward(number: int) -> None:
            for child in children:
                child.send(number)

        with DeferredSignals(forward) as signals:
            for number, outcome in outcomes.items():
                children.append(Child(self.runs[number], outcome, share, f"[{number}]" if len(self.runs) > 1 else None))
                if signals.pending == requeue_signal:
                    children[-1].send(requeue_signal)
            self._wait(children, lambda: signals.pending == requeue_signal)
            if all(outcome.returned.exists() for outcome in outcomes.values()):
                return
            if signals.pending != requeue_signal:
                raise SystemExit(1)
            try:
                signals.deliver(requeue_signal, is_main=job.global_rank == 0)
            except Stopped:
                raise SystemExit(0) from None  # A failure here would end rank 0 before it has requeued the job.

    def _wait(self, children: list[Child], must_requeue: Callable[[], bool]) -> None:
        """One run that hangs must not cost the others their requeue."""
        deadline = math.inf
        while any(child.running for child in children) and time.monotonic() < deadline:
            if must_requeue():
                deadline = min(deadline, time.monotonic() + _SHARE_OF_WARNING_TO_WAIT * self.warning_seconds)
            time.sleep(0.1)
        for child in children:
            child.close()

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """submitit requeues only what has this method."""
        return submitit.helpers.DelayedSubmission(self)
