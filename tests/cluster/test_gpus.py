import pytest
import torch

from seqdraw.cluster import gpus


@pytest.fixture(autouse=True)
def without_mps(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(tmp_path))


def test_every_named_mig_slice_is_used_though_cuda_counts_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-a,MIG-b,MIG-c")
    assert gpus.visible_gpus() == ["MIG-a", "MIG-b", "MIG-c"]


def test_under_mps_gpus_go_by_uuid(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(gpus.subprocess, "check_output", lambda *_, **__: "0, GPU-a\n1, GPU-b\n2, GPU-c\n")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    assert gpus.visible_gpus() == ["2", "0"]
    (tmp_path / "control").touch()
    assert gpus.visible_gpus() == ["GPU-c", "GPU-a"]
