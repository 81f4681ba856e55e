import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
import torch

from seqdraw.engine import distributed
from seqdraw.errors import UserError
from seqdraw.tasks.runtime import Runtime
from tests.engine import two_ranks
from tests.running import TINY, checkpoint_of, history_of, only_run, result_of, start, train, wait_for

pytestmark = pytest.mark.integration

TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


def test_two_ranks_give_one_processs_gradients_and_accuracy(tmp_path):
    subprocess.run([sys.executable, *TORCHRUN, two_ranks.__file__, tmp_path], check=True, timeout=300)
    gradients, accuracy = two_ranks.gradients_and_accuracy(Runtime(torch.device("cpu")))
    torch.testing.assert_close(gradients[3:], gradients[:3])
    assert len(gradients) == 6 and 0 < accuracy["top30"] < accuracy["top100"] == 100
    for rank in range(2):
        shared_gradients, shared_accuracy = torch.load(tmp_path / f"{rank}.pt")
        torch.testing.assert_close(shared_gradients, gradients)
        assert shared_accuracy == accuracy


@pytest.mark.slow
def test_ranks_agree_to_stop_and_the_run_resumes_on_one_device(tmp_path):
    arguments = [*TINY, "trainer.epochs=15", "trainer.checkpoint_minutes=0.001"]
    with start(tmp_path, *arguments, launcher=TORCHRUN) as process:
        wait_for(lambda: list(tmp_path.glob("*/checkpoint.pt")))
        (second,) = (child for child in psutil.Process(process.pid).children() if child.environ()["RANK"] == "1")
        second.send_signal(signal.SIGUSR2)
        output = process.communicate(timeout=120)[0]
    assert output.count("Starting 150 steps on 2 x") == output.count("Stopped by SIGUSR2") == 1
    folder = only_run(tmp_path)
    assert checkpoint_of(folder)["progress"]["step"] < 150
    assert train(tmp_path, *arguments) == 0
    assert [stretch["devices"] for stretch in result_of(folder)["provenance"]["stretches"]] == [2, 1]
    assert [line["epoch"] for line in history_of(folder)] == list(range(1, 16))


def test_retrieval_refuses_several_devices(tmp_path, monkeypatch, capsys):
    for name, value in {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert train(tmp_path, "dataset=cub") == 2
    assert "Retrieval trains on one device" in capsys.readouterr().err


def test_only_srun_makes_slurm_tasks_ranks(monkeypatch):
    for name, value in {"SLURM_PROCID": "5", "SLURM_LOCALID": "1", "SLURM_NTASKS": "8"}.items():
        monkeypatch.setenv(name, value)
    assert distributed.place() == (0, 0, 1)
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "8")
    assert distributed.place() == (5, 1, 8)


@pytest.mark.parametrize(("task", "world_size"), [("unknown", 1), ("a shell", 1), ("this", 4), ("a wrapper", 4)])
def test_a_command_typed_in_the_shell_of_srun_trains_alone(monkeypatch, task, world_size):
    """A wrapper with no terminal is the task of another srun, which was typed in that shell."""
    for name, value in {"PROCID": 0, "LOCALID": 0, "STEP_NUM_TASKS": 4, "PTY_PORT": 40000}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    terminal = os.openpty()
    with subprocess.Popen(["sleep", "60"], stdin=terminal[1] if task == "a shell" else subprocess.PIPE) as process:
        if task != "unknown":
            monkeypatch.setenv("SLURM_TASK_PID", str(os.getpid() if task == "this" else process.pid))
        place = distributed.place()
        process.kill()
    for descriptor in terminal:
        os.close(descriptor)
    assert place == (0, 0, world_size)


@pytest.mark.parametrize(("address", "warnings"), [("127.0.1.1", 1), ("192.0.2.7", 0)])
def test_nodes_that_cannot_reach_each_other_are_told_to_name_the_interface(monkeypatch, address, warnings):
    def refuse(*arguments, **keywords):
        raise RuntimeError("Gloo connectFullMesh failed: Connection refused\nframe #0")

    place = {"RANK": 1, "LOCAL_RANK": 0, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 1}
    for name, value in (place | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 9}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("GLOO_SOCKET_IFNAME", raising=False)
    monkeypatch.setattr(socket, "gethostbyname", lambda name: address)
    monkeypatch.setattr(torch.distributed, "init_process_group", refuse)
    monkeypatch.setattr(distributed.log, "error", lambda text, *values: said.append(text % values))
    said = []
    with pytest.raises(UserError, match=r"^.*Connection refused.*GLOO_SOCKET_IFNAME.*$"):
        distributed.join(torch.device("cpu"))
    assert ["loopback" in line and "GLOO_SOCKET_IFNAME" in line for line in said] == [True] * warnings


SECOND_RANK_FAILS = """
import itertools, os, sys, torch
from seqdraw.cli.train import main
calls = itertools.count()
def fail(module, inputs, output):
    if os.environ["RANK"] == "1" and module.training and next(calls) == 100:
        raise MemoryError("on one rank")
torch.nn.modules.module.register_module_forward_hook(fail)
main(sys.argv[1:])
"""


@pytest.mark.slow
def test_one_ranks_failure_ends_every_rank_and_the_sweep(tmp_path):
    """With no torchrun or srun to end the others."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": "2"}
    command = [sys.executable, "-c", SECOND_RANK_FAILS, "-m", f"out_dir={tmp_path}", *TINY, "seed=0,1"]
    places = ({"RANK": rank, "LOCAL_RANK": rank} for rank in "01")
    processes = [subprocess.Popen(command, env=os.environ | shared | place) for place in places]
    try:
        assert [process.wait(240) for process in processes] == [1, 1]
    finally:
        for process in processes:
            process.kill()
    assert result_of(only_run(tmp_path))["status"] == "failed"


@pytest.mark.parametrize(("joined", "launched"), [(False, False), (True, False), (True, True)])
def test_a_rank_with_peers_aborts_unless_a_launcher_will(monkeypatch, joined, launched):
    if launched:
        monkeypatch.setenv("SEQDRAW_LAUNCHED", "1")
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: joined)
    monkeypatch.setattr(os, "_exit", (statuses := []).append)
    distributed.abort_if_joined()
    assert statuses == [1] * (joined and not launched)
