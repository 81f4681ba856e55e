"""Joins the processes of one run, under torchrun or srun, and lets them agree."""

import atexit
import os
import subprocess
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple, TypeVar

import torch
import torch.distributed as dist

from seqdraw.errors import UserError

Value = TypeVar("Value")


class Place(NamedTuple):
    rank: int = 0
    local_rank: int = 0
    world_size: int = 1


def place() -> Place:
    # SLURM sets the step's task count only under srun, so a plain `python` in a batch script runs alone.
    for names in (("RANK", "LOCAL_RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS")):
        if all(name in os.environ for name in names):
            return Place(*(int(os.environ[name]) for name in names))
    return Place()


def join(device: torch.device) -> None:
    """Once per process, so that the runs of a sweep share the group."""
    rank, _, world_size = place()
    if world_size == 1 or dist.is_initialized():
        return
    if "MASTER_ADDR" not in os.environ:
        hosts = subprocess.check_output(["scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"]], text=True)
        os.environ["MASTER_ADDR"] = hosts.split()[0] if len(hosts.split()) > 1 else "127.0.0.1"
    # Below the ephemeral ports, and different for jobs and steps that share a node.
    job, step = int(os.environ.get("SLURM_JOB_ID", 0)), int(os.environ.get("SLURM_STEP_ID", 0))
    os.environ.setdefault("MASTER_PORT", str(15_000 + (job + 1009 * step) % 15_000))
    # Flags go through gloo, so that agreeing on one never stalls a GPU.
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, rank=rank, world_size=world_size, timeout=timedelta(hours=1))
    atexit.register(dist.destroy_process_group)


def largest(value: int) -> int:
    """Over all ranks."""
    if not dist.is_initialized():
        return value
    shared = torch.tensor(value)
    dist.all_reduce(shared, dist.ReduceOp.MAX)
    return int(shared)


def from_main(action: Callable[[], Value]) -> Value:
    """Rank 0 acts, and every rank gets its result or its error."""
    if not dist.is_initialized():
        return action()
    outcome: list[Value | Exception | None] = [None]
    if dist.get_rank() == 0:
        try:
            outcome = [action()]
        except (UserError, OSError) as error:
            outcome = [error]
    dist.broadcast_object_list(outcome, device=torch.device("cpu"))
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]  # type: ignore[return-value]
