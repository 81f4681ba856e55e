import os
import warnings
from pathlib import Path

import pytest
import torch

from seqdraw.engine import hardware
from seqdraw.errors import UserError

OLD_DRIVER = (
    "CUDA initialization: The NVIDIA driver on your system is too old (found version 12020). Please update\nit."
)


@pytest.fixture
def without_cuda(monkeypatch, tmp_path):
    def is_available():
        warnings.warn(OLD_DRIVER, stacklevel=1)
        return False

    def given(variables, build="13.0", driver=False):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(torch.version, "cuda", build)
        monkeypatch.setattr(hardware, "_NVIDIA_DRIVER", tmp_path if driver else Path(tmp_path, "none"))

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    return given


@pytest.mark.parametrize("device", ["auto", "cuda", "cuda:0"])
@pytest.mark.parametrize(
    ("variables", "driver"),
    [
        ({"SLURM_JOB_GPUS": "0"}, False),
        ({"SLURM_STEP_GPUS": "2,3"}, False),
        ({"SLURM_GPUS_ON_NODE": "1"}, False),
        ({"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "0"}, False),
        ({"CUDA_VISIBLE_DEVICES": "GPU-8f"}, True),
        ({}, True),
    ],
)
def test_beside_a_gpu_that_torch_cannot_use_the_cpu_trains_only_if_told_to(without_cuda, variables, driver, device):
    without_cuda(variables, driver=driver)
    with pytest.raises(UserError, match=r"^.*too old \(found version 12020\).*pip install.*trainer.device=cpu\.$"):
        hardware.choose_device(device)
    assert hardware.choose_device("cpu") == torch.device("cpu")


@pytest.mark.parametrize(
    ("variables", "build", "cause"),
    [({}, None, "built without CUDA"), ({"CUDA_VISIBLE_DEVICES": ""}, "13.0", "CUDA_VISIBLE_DEVICES hides it")],
)
def test_the_refusal_names_the_cause(without_cuda, variables, build, cause):
    without_cuda({"SLURM_JOB_GPUS": "0"} | variables, build)
    with pytest.raises(UserError, match=cause):
        hardware.choose_device("auto")


@pytest.mark.filterwarnings("ignore:CUDA initialization")
@pytest.mark.parametrize(
    ("variables", "driver"),
    [
        ({"SLURM_JOB_ID": "7", "SLURM_GPUS_ON_NODE": "0"}, True),
        ({"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "NoDevFiles"}, True),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, True),
        ({"CUDA_VISIBLE_DEVICES": ""}, True),
        ({"CUDA_VISIBLE_DEVICES": "0"}, False),
    ],
)
def test_a_job_with_no_gpu_uses_the_cpu(without_cuda, variables, driver):
    without_cuda(variables, driver=driver)
    assert hardware.choose_device("auto") == torch.device("cpu")


def test_a_gpu_that_only_nvidia_smi_knows_of_is_not_wasted(without_cuda, tmp_path):
    without_cuda({})
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: NVIDIA A100 (UUID: GPU-8f)'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    with pytest.raises(UserError, match="too old") as refusal:
        hardware.choose_device("auto")
    assert "--force-reinstall" not in str(refusal.value)


@pytest.mark.parametrize(("runs", "each"), [(1, 16), (3, 5), (20, 1)])
def test_packed_runs_share_the_cpus_out(monkeypatch, runs, each):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(128), raising=False)
    monkeypatch.setattr(hardware, "_container_cpus", lambda: None)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "16")
    monkeypatch.setenv("SEQDRAW_RUNS_SHARING_CPUS", str(runs))
    assert hardware.allocated_cpus() == hardware.default_workers(torch.device("cuda")) == each
