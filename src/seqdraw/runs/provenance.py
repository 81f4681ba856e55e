"""What ran: the code, the libraries and the hardware."""

import platform
import subprocess
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

import torch

import seqdraw
from seqdraw.config.instantiate import targets
from seqdraw.config.schema import Config, as_tree
from seqdraw.paths import PACKAGE
from seqdraw.runs.source_code import code_digest
from seqdraw.tasks.runtime import Runtime

# A snapshot has no git folder, so it keeps its commit in this file.
COMMIT_FILE = "COMMIT"


def run_digest(config: Config) -> str:
    return code_digest(targets(as_tree(config)))


@cache
def commit() -> str | None:
    if (PACKAGE / COMMIT_FILE).is_file():
        return (PACKAGE / COMMIT_FILE).read_text().strip() or None
    if not (PACKAGE.parents[1] / ".git").exists():  # Installed, perhaps inside someone else's repository.
        return None
    try:
        command = ["git", "-C", str(PACKAGE), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("torch", "timm", "numba", "numpy", "pillow")}
    return {"seqdraw": seqdraw.__version__, "python": platform.python_version(), **libraries}


def segment(config: Config, runtime: Runtime, hardware: str, first_step: int, graphed: bool) -> dict[str, Any]:
    """Describes the steps that this process is about to take."""
    return {
        "first_step": first_step,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "source_digest": run_digest(config),
        "commit": commit(),
        "versions": versions(),
        "hardware": hardware,
        "threads": torch.get_num_threads() if runtime.device.type == "cpu" else None,
        "devices": runtime.world_size,
        "precision": runtime.precision,
        "compiled": runtime.compile,
        "graph": graphed,
        "runs_per_gpu": config.runs_per_gpu,
    }
