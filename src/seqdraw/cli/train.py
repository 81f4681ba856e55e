"""`train.py` and `seqdraw-train`."""

import signal
import sys
from collections.abc import Sequence

import hydra

from seqdraw.cli.command_line import CommandLine
from seqdraw.cli.console import command, log
from seqdraw.cli.job import Job, RunFailed
from seqdraw.engine.signals import Stopped

# sysexits' "try again later". The sbatch templates requeue on it.
STOPPED = 75


def main(argv: Sequence[str] | None = None) -> None:
    """Exits with 0 if every run is finished or diverged, 1 if one failed, and 2 for a bad command."""
    with command():
        line = CommandLine(sys.argv[1:] if argv is None else argv)
        job = Job(replayed=line.replayed)
        try:
            while line.is_pending:
                with line.handed_to_hydra():
                    hydra.main(str(line.folder), "config", version_base="1.3")(job)()
        except RunFailed:
            raise SystemExit(1) from None
        except Stopped as stop:
            log.warning("Stopped by %s and saved. Run the same command to resume.", stop)
            raise SystemExit(130 if stop.number == signal.SIGINT else STOPPED) from None
