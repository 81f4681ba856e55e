"""Joins the processes of one run, under torchrun or srun, and lets them agree."""

import atexit
import logging
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch
import torch.distributed as dist

from seqdraw.errors import UserError

log = logging.getLogger(__name__)
Value = TypeVar("Value")
_NAME_THE_NETWORK = "Set GLOO_SOCKET_IFNAME to the network interface between the nodes, such as eth0 or ib0."


class Place(NamedTuple):
    rank: int = 0
    local_rank: int = 0
    world_size: int = 1


def place() -> Place:
    if under_torchrun := _read_place("RANK", "LOCAL_RANK", "WORLD_SIZE"):
        return under_torchrun
    # SLURM sets the step's task count only under srun, so a plain `python` in a batch script runs alone.
    under_srun = _read_place("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS")
    return under_srun if under_srun and not _typed_in_sruns_shell() else Place()


def _read_place(*names: str) -> Place | None:
    return Place(*(int(os.environ[name]) for name in names)) if all(name in os.environ for name in names) else None


def _typed_in_sruns_shell() -> bool:
    """`srun -n4 --pty bash` counts four tasks, but only the first has a shell, so no peer will come."""
    if "SLURM_PTY_PORT" not in os.environ or os.environ["SLURM_PROCID"] != "0":
        return False
    task = os.environ.get("SLURM_TASK_PID", "")
    if task == str(os.getpid()):  # `srun --pty python train.py` starts every rank.
        return False
    # An srun or sbatch that was typed in such a shell inherits its variables, but not its terminal.
    with suppress(OSError):
        return Path(f"/proc/{task}/fd/0").readlink().is_relative_to("/dev/pts")
    return True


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
    if _spans_nodes(world_size) and "GLOO_SOCKET_IFNAME" not in os.environ and _name_resolves_to_loopback():
        # An error, so that every rank prints it. Not a refusal, since all the "nodes" may be this machine.
        log.error(
            "%s resolves to a loopback address, which other nodes cannot reach. %s",
            socket.gethostname(),
            _NAME_THE_NETWORK,
        )
    try:
        dist.init_process_group(backend, rank=rank, world_size=world_size, timeout=timedelta(hours=1))
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        meeting = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
        raise UserError(
            f"Rank {rank} could not join the others at {meeting} ({cause}). "
            f"Check MASTER_ADDR and MASTER_PORT. {_NAME_THE_NETWORK}"
        ) from None
    atexit.register(dist.destroy_process_group)


def _spans_nodes(world_size: int) -> bool:
    if "LOCAL_WORLD_SIZE" in os.environ:
        return int(os.environ["LOCAL_WORLD_SIZE"]) < world_size
    return int(os.environ.get("SLURM_STEP_NUM_NODES", 1)) > 1


def _name_resolves_to_loopback() -> bool:
    """gloo offers its peers the address of this node's name, or loopback if the name has none."""
    try:
        return socket.gethostbyname(socket.gethostname()).startswith("127.")
    except OSError:
        return True


def abort_if_joined() -> None:
    """For a rank whose run has failed, once it has said why: exits, which the others notice at their next step.

    It cannot go on to another run, since it is out of step. Nor can it exit in order: closing the group waits for
    peers that are waiting for this rank. A launcher's child exits likewise by itself, after passing the error on.
    """
    if dist.is_initialized() and "SEQDRAW_LAUNCHED" not in os.environ:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)


def largest(value: int) -> int:
    """Over all ranks."""
    if not dist.is_initialized():
        return value
    shared = torch.tensor(value)
    dist.all_reduce(shared, dist.ReduceOp.MAX)
    return int(shared)


def refuse_unless_alike(run_name: str) -> None:
    if largest(from_main(lambda: run_name) != run_name):
        raise UserError("The ranks were given different settings or data. Start separate runs with one task each.")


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
