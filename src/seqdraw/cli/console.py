"""What every command shares: plain log lines, and errors without a traceback."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from seqdraw.errors import UserError

log = logging.getLogger("seqdraw")


class _Console(logging.Handler):
    """News goes to stdout, from rank 0 alone; warnings and errors go to stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR or os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0")) == "0":
            news = record.levelno < logging.WARNING
            prefix = "" if news else f"{record.levelname.lower()}: "
            print(prefix + self.format(record), file=sys.stdout if news else sys.stderr, flush=True)


def start_logging() -> None:
    log.handlers, log.propagate, log.disabled = [_Console()], False, False
    log.setLevel(logging.INFO)


def wants_tracebacks() -> bool:
    """Even for an error that names its fix."""
    return os.environ.get("HYDRA_FULL_ERROR") == "1"


@contextmanager
def command() -> Iterator[None]:
    start_logging()
    try:
        yield
    except BrokenPipeError:  # Piped into `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        if wants_tracebacks():
            raise
        log.error("%s", error)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        log.error("Interrupted.")
        raise SystemExit(130) from None


def format_metrics(metrics: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.2f}" for name, value in metrics.items())
