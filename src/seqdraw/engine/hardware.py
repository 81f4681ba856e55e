"""Chooses the device, the precision and the number of threads."""

import ctypes
import math
import os
import platform
import re
import subprocess
import warnings
from contextlib import suppress
from pathlib import Path

import torch

from seqdraw.config.schema import Config
from seqdraw.engine import distributed
from seqdraw.errors import UserError
from seqdraw.tasks.runtime import Runtime

# --force-reinstall would also replace numpy, with one that numba may reject.
_INSTALL_CUDA_12_BUILD = "pip uninstall -y torch torchvision && pip install torch==2.10.0 torchvision==0.25.0"
_NVIDIA_DRIVER = Path("/dev/nvidiactl")


def choose_runtime(config: Config) -> Runtime:
    """Looks at the GPU without taking it, so that a trial in another process still can."""
    trainer, (rank, local_rank, world_size) = config.trainer, distributed.place()
    device = choose_device(trainer.device, local_rank)
    workers = default_workers(device) if trainer.workers is None else trainer.workers
    return Runtime(device, choose_precision(trainer.precision, device), trainer.compile, rank, world_size, workers)


def choose_device(name: str, local_rank: int = 0) -> torch.device:
    if name == "auto" or name.startswith("cuda"):
        _refuse_to_waste_a_gpu()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise UserError(f"trainer.device={name} is unknown. Use auto, cpu, cuda, cuda:<index> or mps.")
    device = torch.device(name)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise UserError("trainer.device=mps needs an Apple GPU, and torch sees none. Use trainer.device=auto.")
    if device.type != "cuda":
        return device
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (device.index or 0) >= count:
        raise UserError(f"trainer.device={name} is not there: torch sees {count} GPUs. Use trainer.device=auto.")
    # SLURM may show each task only its own GPU.
    device = torch.device("cuda", local_rank % count if device.index is None else device.index)
    check_kernels(torch.cuda.get_device_capability(device), torch.cuda.get_arch_list())
    return device


def _has_a_gpu() -> bool:
    if os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS"):
        return True
    if os.environ.get("SLURM_GPUS_ON_NODE", "0") not in ("", "0"):
        return True
    if "SLURM_JOB_ID" in os.environ:  # The node's GPUs may belong to other jobs.
        return not _gpus_are_hidden("")
    return not _gpus_are_hidden("0") and (_NVIDIA_DRIVER.exists() or _nvidia_smi_lists_a_gpu())


def _nvidia_smi_lists_a_gpu() -> bool:
    """Windows' Linux subsystem has no device file for the driver."""
    try:
        return "GPU " in subprocess.check_output(["nvidia-smi", "-L"], text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return False


def _gpus_are_hidden(if_unset: str) -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES", if_unset) in ("", "-1", "NoDevFiles")


def _refuse_to_waste_a_gpu() -> None:
    """With an old driver or a CPU build, torch only warns, and the run would take days on the CPU."""
    if not _has_a_gpu():
        return
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return
    fix = f"Run `{_INSTALL_CUDA_12_BUILD}`, which serves any driver for CUDA 12"
    if torch.version.cuda is None and torch.version.hip is None:
        cause = f"torch {torch.__version__} is built without CUDA"
    elif _gpus_are_hidden("0"):
        cause, fix = "CUDA_VISIBLE_DEVICES hides it", "Leave that variable to the scheduler"
    else:
        said = f" ({' '.join(str(complaints[0].message).split()).partition('. ')[0]})" if complaints else ""
        cause = f"torch {torch.__version__} cannot start CUDA {torch.version.cuda} on its driver{said}"
    raise UserError(f"There is a GPU, but {cause}. {fix}, or use trainer.device=cpu.")


def check_kernels(capability: tuple[int, int], architectures: list[str]) -> None:
    """A binary runs on later GPUs of its major version, and PTX on any later GPU."""
    built = [(kind, divmod(int(number), 10)) for kind, number in re.findall(r"(sm|compute)_(\d+)", str(architectures))]
    if built and not any(
        level <= capability and (kind == "compute" or level[0] == capability[0]) for kind, level in built
    ):
        fix = f"For a V100, run `{_INSTALL_CUDA_12_BUILD}`" if capability < (7, 5) else "Upgrade torch"
        if capability < (7, 0):
            fix = "Install pytorch.org's build for CUDA 12.6"
        raise UserError(
            f"torch {torch.__version__} has no kernels for this GPU (compute capability "
            f"{capability[0]}.{capability[1]}). {fix}, or use trainer.device=cpu."
        )


def choose_precision(name: str, device: torch.device) -> str:
    """bf16 only where it is native: emulated, it is many times slower than fp32."""
    if name != "auto":
        return name
    if device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        return "bf16" if major >= 8 else "fp16" if major == 7 else "fp32"
    return "bf16" if device.type == "cpu" and {"avx512_bf16", "amx_bf16"} & set(_cpu_fact("flags").split()) else "fp32"


def allocated_cpus() -> int:
    """This process's share, not the machine's count."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cpus = min(cpus, _container_cpus() or cpus)
    cpus = min(cpus, int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or cpus))
    # The ranks of torchrun, and the runs that a launcher starts side by side.
    sharers = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) * int(os.environ.get("SEQDRAW_RUNS_SHARING_CPUS", 1))
    return max(1, cpus // sharers)


def _container_cpus() -> int | None:
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    return None


def default_workers(device: torch.device) -> int:
    """Beside a GPU, every CPU that the job was given decodes. Without one, they have the training to do."""
    return min(allocated_cpus(), 4 if device.type == "cpu" else 256)


def prepare(runtime: Runtime) -> None:
    device = runtime.device
    if runtime.compile:
        torch.compiler.reset()  # Or the runs of a sweep would add up to the limit on recompiling.
    torch.set_num_threads(min(torch.get_num_threads(), allocated_cpus()))
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False  # By default, fp32 convolutions keep only 10 bits.
    elif device.type == "cpu":
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """glibc hands each large activation back to the system, and faults it in again at the next step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpu = _cpu_fact("model name") or platform.processor() or platform.machine()
    return f"{cpu} GPU" if device.type == "mps" else f"{cpu} ({torch.backends.cpu.get_cpu_capability()})"


def _cpu_fact(name: str) -> str:
    with suppress(OSError):
        if match := re.search(rf"^{name}\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return match[1]
    return ""
