"""This machine's GPUs, and NVIDIA's Multi-Process Service (MPS), without which runs on one GPU take turns."""

import logging
import os
import subprocess
from pathlib import Path

log = logging.getLogger(__name__)


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES will name each to its run."""
    import torch  # Not at the top, because joblib's workers import this module.

    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [name.strip() for name in named.split(",")] if named else [str(index) for index in range(count)]
    # A process sees one MIG slice, however many are named.
    if count and all(name.startswith("MIG-") for name in names):
        return names
    names = names[:count]
    return _by_uuid(names) if has_mps() else names


def has_mps() -> bool:
    return (Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps")) / "control").exists()


def warn_of_taking_turns(runs_per_gpu: int) -> None:
    log.warning(
        "runs_per_gpu=%d gains little without MPS, as the runs take turns on the GPU. See slurm/README.md.",
        runs_per_gpu,
    )


def _by_uuid(names: list[str]) -> list[str]:
    """MPS numbers the GPUs afresh, from 0."""
    command = ["nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader"]
    try:
        listed = subprocess.check_output(command, text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        log.warning("nvidia-smi does not answer. Under MPS, name the GPUs by UUID in CUDA_VISIBLE_DEVICES.")
        return names
    uuids = dict(line.replace(" ", "").split(",") for line in listed.split("\n") if "," in line)
    return [uuids.get(name, name) for name in names]
