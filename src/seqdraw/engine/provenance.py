"""What ran: the code, the libraries and the hardware."""

import hashlib
import platform
import subprocess
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

import torch

import seqdraw
from seqdraw.engine.components import targets
from seqdraw.engine.hardware import device_name
from seqdraw.engine.own_code import source_files
from seqdraw.engine.schema import Config, as_tree
from seqdraw.settings import PACKAGE as PACKAGE
from seqdraw.tasks.runtime import Runtime

# A snapshot has no git folder, so it keeps its commit in this file.
COMMIT_FILE = "COMMIT"
_NOT_TRAINING = ("cli", "cluster", "devicecheck", "papers", "report")


@cache
def source_digest() -> str:
    """Of the source that can change a result, as it was when this process first asked."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        name = path.relative_to(PACKAGE)
        if name.parts[0] not in _NOT_TRAINING and not path.name.startswith("."):
            digest.update(name.as_posix().encode() + b"\0" + path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


def run_digest(config: Config) -> str:
    """`source_digest`, and the user's own modules that the config names."""
    contents = sorted(path.read_bytes().replace(b"\r\n", b"\n") for path in source_files(targets(as_tree(config))))
    if not contents:
        return source_digest()
    return hashlib.sha256(b"\0".join([source_digest().encode(), *contents])).hexdigest()[:12]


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


def segment(config: Config, runtime: Runtime, first_step: int, graphed: bool) -> dict[str, Any]:
    """Describes the steps that this process is about to take."""
    return {
        "first_step": first_step,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "source_digest": run_digest(config),
        "commit": commit(),
        "versions": versions(),
        "hardware": device_name(runtime.device),
        "threads": torch.get_num_threads() if runtime.device.type == "cpu" else None,
        "devices": runtime.world_size,
        "precision": runtime.precision,
        "compiled": runtime.compile,
        "graph": graphed,
        "runs_per_gpu": config.runs_per_gpu,
    }
