"""Identity, the schedule and the choice of hardware."""

import os

import pytest
import torch
import yaml

from seqdraw.config.instantiate import instantiate
from seqdraw.engine import hardware
from seqdraw.errors import UserError
from seqdraw.runs.name import identity, run_name
from seqdraw.tasks.runtime import Runtime
from tests.running import ROOT, planned


def name_of(*overrides):
    (config,) = planned(*overrides)
    return run_name(identity(config, "data"))


def test_a_folders_name_says_what_the_run_is():
    assert name_of("loss=wswr", "noise=0.5")[:-10] == "cifar100-resnet18-wswr-m100-noise0.5-seed0-"
    assert name_of("dataset=cub")[:-10] == "cub-resnet50-triplet-asr_ppo-normal_low-seed0-"


def test_spellings_paths_devices_and_tracking_do_not_make_another_run():
    same = ["noise=0", "noise=0.0", "noise=none", "noise=symmetric noise.rate=0", "data_dir=/a out_dir=b cache_dir=c"]
    same += ["trainer.device=cpu trainer.precision=bf16 trainer.workers=3 wandb.mode=offline loss.backend=torch"]
    assert {name_of(*overrides.split()) for overrides in same} == {name_of()}
    different = ["seed=1", "tag=a", "noise=0.1", "noise=symmetric", "noise=superclass", "loss.baseline=none", ""]
    assert len({name_of(*overrides.split()) for overrides in different}) == len(different)


def test_a_weights_file_counts_by_its_content(tmp_path):
    for name, content in (("a", "1"), ("b", "1"), ("c", "2")):
        (tmp_path / name).write_text(content)
    first, copy, other = (name_of(f"model.weights={tmp_path / name}") for name in "abc")
    assert first == copy != other


def test_a_tag_is_text_and_cannot_leave_the_folder():
    assert planned("tag=007")[0].tag == "007"
    assert "-.._.._caf_script_-" in name_of("tag=../../café <script>")


def multiplier_of(total_steps, *overrides):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    return instantiate("schedule", planned(*overrides)[0].schedule, optimizer, total_steps=total_steps).lr_lambdas[0]


def test_the_cosine_schedule_is_torchs_after_its_warm_up():
    multiplier, optimizer = (
        multiplier_of(200, "schedule=cosine", "schedule.floor=0.1"),
        torch.optim.SGD([torch.zeros(1)], 1.0),
    )
    assert [multiplier(step) for step in (0, 4, 9)] == pytest.approx([0.1, 0.5, 1])
    peer = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 190, 0.1)
    for step in range(10, 200):
        assert multiplier(step) == pytest.approx(peer.get_last_lr()[0])
        optimizer.step()
        peer.step()
    assert {multiplier_of(200, "schedule=constant")(step) for step in (0, 100, 199)} == {1}


@pytest.mark.parametrize(
    ("dataset", "epochs", "milestones", "factor"),
    [("cifar100", 200, [60, 120, 160], 0.2), ("imagenet", 90, [30, 60], 0.1)],
)
def test_the_schedule_is_torchs_after_one_epoch_of_warm_up(dataset, epochs, milestones, factor):
    multiplier, steps = multiplier_of(epochs * 391, f"dataset={dataset}"), 391
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    peer = torch.optim.lr_scheduler.MultiStepLR(optimizer, milestones, factor)
    assert [multiplier(step) for step in (0, 99, 390)] == pytest.approx([1 / 391, 100 / 391, 1])
    for epoch in range(1, epochs):
        optimizer.step()
        peer.step()
        for step in (epoch * steps, (epoch + 1) * steps - 1):
            assert multiplier(step) == pytest.approx(peer.get_last_lr()[0])
    assert multiplier_of(100, f"dataset={dataset}")(50) == factor


@pytest.mark.parametrize(("capability", "precision"), [((6, 1), "fp32"), ((7, 0), "fp16"), ((8, 0), "bf16")])
def test_precision_follows_the_gpu(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert hardware.choose_precision("auto", torch.device("cuda")) == precision


@pytest.mark.parametrize(("flags", "precision"), [("avx2 avx512f", "fp32"), ("avx2 avx512_bf16", "bf16")])
def test_precision_follows_the_cpu(monkeypatch, flags, precision):
    monkeypatch.setattr(hardware, "_cpu_fact", lambda name: flags)
    assert hardware.choose_precision("auto", torch.device("cpu")) == precision


def test_a_v100_without_kernels_is_told_the_install_that_environment_yml_has():
    newest = ["sm_75", "sm_80", "sm_90", "sm_120", "compute_120"]
    hardware.check_kernels((8, 9), newest)
    hardware.check_kernels((13, 0), newest)
    with pytest.raises(UserError, match="compute capability 7.0") as refusal:  # noqa: RUF043
        hardware.check_kernels((7, 0), newest)
    pins = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"][-1]["pip"][:2]
    assert f"pip install {' '.join(pins)}" in str(refusal.value)


def test_threads_and_workers_follow_the_allocation(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(128), raising=False)
    monkeypatch.setattr(hardware, "_container_cpus", lambda: 128)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 128)
    monkeypatch.setattr(torch, "set_num_threads", (asked := []).append)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    hardware.prepare(Runtime(torch.device("cpu")))
    assert asked == [4] and hardware.default_workers(torch.device("cuda")) == 4
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "48")
    assert hardware.default_workers(torch.device("cuda")) == 48


def test_fp32_on_a_gpu_means_no_tf32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        hardware.prepare(Runtime(torch.device("cuda", 0)))
        assert not torch.backends.cudnn.allow_tf32
