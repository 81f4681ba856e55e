"""Waits for SLURM jobs by squeue. submitit asks sacct, which a site may lack, and never gives up a pre-empted job."""

import logging
import os
import subprocess
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

log = logging.getLogger(__name__)
FIRST_POLL_SECONDS = 2.0
SLOWEST_POLL_SECONDS = 30.0
FORGOTTEN = "gone from the queue"
_ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED"}
_ENDED |= {"TIMEOUT", FORGOTTEN}
_ORDINARY_REASONS = {"", "None", "Priority", "Resources", "BeginTime", "JobArrayTaskLimit", "Prolog", "Cleaning"}


class _Status(NamedTuple):
    state: str = FORGOTTEN
    requeues: int = 0
    reason: str = ""


def wait(jobs: Collection[str], succeeded: Callable[[str], bool], reported: Callable[[str], bool]) -> dict[str, str]:
    """Returns the last state of each job that ended without success.

    A job's own report of failure counts only while squeue is silent, since SLURM may yet requeue it.
    """
    waiting = dict.fromkeys(jobs, _Status("PENDING"))
    ended: dict[str, str] = {}
    interval, warned, known_reasons = FIRST_POLL_SECONDS, False, set(_ORDINARY_REASONS)
    while True:
        for _ in range(5):  # The disk is asked more often than the scheduler.
            time.sleep(interval / 5)
            waiting = {job: was for job, was in waiting.items() if not succeeded(job)}
            if not waiting:
                return ended
        interval = min(1.2 * interval, SLOWEST_POLL_SECONDS)
        if (queue := _ask_squeue(waiting)) is None:
            if not warned:
                log.warning("squeue does not answer. Until it does, a job that is cancelled will not be noticed.")
            warned = True
            queue = {job: _Status("FAILED", was.requeues) if reported(job) else was for job, was in waiting.items()}
        for job, was in list(waiting.items()):
            now = waiting[job] = queue.get(job, _Status(was.state if was.state in _ENDED else FORGOTTEN))
            if now.state == "PENDING" and now.reason not in known_reasons:  # Such as a limit that it can never meet.
                known_reasons.add(now.reason)
                log.warning("SLURM holds job %s back: %s. `man squeue` explains its reasons.", job, now.reason)
            if now.requeues > was.requeues:
                log.info("Job %s was requeued (%d so far). It will resume.", job, now.requeues)
            # Twice in a row: a job passes through such a state when it is requeued, and a shared disk lags.
            elif now.state in _ENDED and was.state in _ENDED:
                ended[job] = waiting.pop(job).state


def _ask_squeue(jobs: Collection[str]) -> dict[str, _Status] | None:
    arrays = ",".join(sorted({job.partition("_")[0] for job in jobs}))
    command = ["squeue", "--noheader", "--array", "--all", "--states=all", f"--jobs={arrays}"]
    command.append("--Format=JobArrayID:40,State:30,RestartCnt:10,Reason:60")
    # The user's own defaults for squeue could hide jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        answer = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        if answer.returncode:
            return {} if "Invalid job id" in answer.stderr else None
        rows = (line.split(maxsplit=3) for line in answer.stdout.splitlines() if line.strip())
        return {job: _Status(state, int(requeues), "".join(reason).strip()) for job, state, requeues, *reason in rows}
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
