"""On a real SLURM with two free CPUs and no GPUs: `scripts/test.sh -m slurm -n 0`."""

import os
import pty
import shlex
import shutil
import subprocess
import sys
import time

import pytest

from tests.cluster.sweeping import await_event, in_background, let_go, outcomes
from tests.cluster.toy import story
from tests.running import ROOT, TINY, assert_same_ending, only_run, result_of, run_folders, start, train, wait_for

pytestmark = [pytest.mark.slurm, pytest.mark.skipif(not shutil.which("sbatch"), reason="needs SLURM")]
NO_GPU = [
    f"hydra.launcher.{setting}" for setting in ("constraint=null", "gpus_per_node=null", "cpus_per_task=1", "mem_gb=3")
]
# The signal, which comes 40 to 70 seconds in, stops it on the way.
LONG = [*TINY, "loss=wswr", "loss._target_=tests.cluster.dawdling.DawdlingLoss", "trainer.epochs=20"]


def segments(folder):
    return result_of(folder)["provenance"]["stretches"]


def sweep(out_dir, *arguments):
    with start(out_dir, *arguments, *NO_GPU) as process:
        output = process.communicate(timeout=1200)[0]
    assert process.returncode == 0, output


def submit(template, out_dir, flags, arguments):
    flags = ["--parsable", "--gres=none", "--cpus-per-task=1", "--mem=4G", f"--output={out_dir}/log", *flags]
    command = ["sbatch", *flags, f"slurm/{template}.sbatch", f"out_dir={out_dir}", *arguments]
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHON": sys.executable}, text=True).strip()


def test_four_jobs_finish_from_a_snapshot_while_the_checkout_is_edited(tmp_path):
    checkout = tmp_path / "checkout"
    for name in ("src", "configs"):
        shutil.copytree(ROOT / name, checkout / name)
    shutil.copy(ROOT / "train.py", checkout)
    arguments = ["-m", *TINY, "loss=ce,wswr_exact", "seed=0,1", "hydra/launcher=slurm_v100", *NO_GPU]
    with subprocess.Popen([sys.executable, "train.py", *arguments], cwd=checkout) as process:
        wait_for(lambda: list(checkout.glob("runs/.slurm/*/*_submitted.pkl")))
        for path in ("configs/loss/ce.yaml", "src/seqdraw/engine/loop.py"):
            (checkout / path).write_text("edited: [")
    assert process.returncode == 0
    assert [result_of(folder)["status"] for folder in run_folders(checkout / "runs")] == ["finished"] * 4


def test_a_two_task_job_trains_one_run(tmp_path):
    sweep(tmp_path, *TINY, "hydra/launcher=slurm_a100", "hydra.launcher.tasks_per_node=2")
    assert [segment["devices"] for segment in segments(only_run(tmp_path))] == [2]


def test_jobs_that_reach_their_time_limit_are_requeued_and_end_like_an_unbroken_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    (tmp_path / "template").mkdir()
    submit("single", tmp_path / "template", ["--time=5", "--signal=USR2@230"], LONG)
    limit = ["hydra.launcher.timeout_min=5", "hydra.launcher.signal_delay_s=230"]
    sweep(tmp_path / "preset", *LONG, "hydra/launcher=slurm_v100", *limit)
    wait_for(lambda: list(tmp_path.glob("template/*/result.json")), 900)
    train(tmp_path / "whole", *LONG)
    for name in ("template", "preset"):
        assert len(segments(only_run(tmp_path / name))) > 1
        assert_same_ending(only_run(tmp_path / name), only_run(tmp_path / "whole"))


def test_the_multinode_template_requeues_on_the_signal(tmp_path):
    arguments = [*TINY, "trainer.epochs=40", "trainer.checkpoint_minutes=0.01"]
    job = submit("multinode", tmp_path, ["--nodes=1", "--ntasks-per-node=2"], arguments)
    wait_for(lambda: list(tmp_path.glob("*/checkpoint.pt")), 300)
    subprocess.run(["scancel", "--signal=USR2", job], check=True)
    hurry(job)
    wait_for(lambda: list(tmp_path.glob("*/result.json")), 600)
    assert [segment["devices"] for segment in segments(only_run(tmp_path))] == [2, 2]


def job_of(out_dir):
    wait_for(lambda: list(out_dir.glob(".slurm/*/*_submitted.pkl")))
    return next(out_dir.glob(".slurm/*/*_submitted.pkl")).parent.name


def hurry(job):
    """SLURM holds a requeued job back for two minutes. It needs some: a node refuses a job that it has just killed."""
    state = ["squeue", "--noheader", f"--jobs={job}", "--format=%T"]
    wait_for(lambda: time.sleep(0.5) or subprocess.check_output(state, text=True).strip() == "PENDING")
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now+5"], check=True)


def test_a_packed_job_survives_a_requeue_with_the_same_bits(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    runs = ["-m", *LONG, "seed=0,1"]
    packed = ["hydra/launcher=slurm_v100", "runs_per_gpu=2", "trainer.checkpoint_minutes=0.01", *NO_GPU]
    with start(tmp_path / "packed", *runs, *packed) as process:
        job = job_of(tmp_path / "packed")
        wait_for(lambda: len(list(tmp_path.glob("packed/*/checkpoint.pt"))) == 2, 300)
        subprocess.run(["scancel", "--signal=USR2", job], check=True)
        hurry(job)
        output = process.communicate(timeout=900)[0]
    assert process.returncode == 0 and output.count(f"Job {job} was requeued") == 1, output
    assert train(tmp_path / "whole", *runs) == 0
    pairs = list(zip(run_folders(tmp_path / "packed"), run_folders(tmp_path / "whole"), strict=True))
    assert [len(segments(requeued)) for requeued, _ in pairs] == [2, 2]
    for requeued, whole in pairs:
        assert_same_ending(requeued, whole)


def test_a_cancelled_job_saves_and_is_noticed_and_a_task_has_its_cpus(launcher, out):
    made = launcher("hydra/launcher=slurm_v100", *NO_GPU, "hydra.launcher.cpus_per_task=2")
    result = in_background(made.sweep, "waits")
    await_event(out, "began", "waits")
    step = subprocess.check_output(["scontrol", "show", "step", f"{job_of(out)}.0"], text=True)
    subprocess.run(["scancel", job_of(out)], check=True)
    (error,) = outcomes(result())
    assert " CPUs=2 " in step and "is CANCELLED" in error and "saved" in story(out, "waits")


def test_a_job_that_slurm_itself_requeues_saves_and_is_waited_for(launcher, out):
    result = in_background(launcher("hydra/launcher=slurm_v100", *NO_GPU, "runs_per_gpu=2").sweep, "quick", "waits")
    await_event(out, "began", "waits")
    wait_for(lambda: list(out.glob(".slurm/*/*run0.returned.pkl")))
    subprocess.run(["scontrol", "requeue", job_of(out)], check=True)
    hurry(job_of(out))
    await_event(out, "began", "waits", times=2)
    let_go(out, "waits")
    assert outcomes(result()) == [0, 1]
    assert story(out, "quick") == ["began", "ended"] and story(out, "waits")[:2] == ["began", "saved"]


def test_a_failed_rank_ends_its_job_in_an_array_under_an_odd_path(launcher, tmp_path):
    folder = str(tmp_path / "it's #1 in $HOME").replace("'", "\\'")
    made = launcher("hydra/launcher=slurm_v100", *NO_GPU, "hydra.launcher.tasks_per_node=2", f"out_dir='{folder}'")
    assert outcomes(in_background(made.sweep, "second_rank_raises", "quick")()) == ["ValueError: no good", 1]


def test_a_command_typed_in_the_shell_of_srun_trains_alone(tmp_path):
    ours, theirs = pty.openpty()
    typed = shlex.join([sys.executable, "train.py", f"out_dir={tmp_path}", *TINY])
    os.write(ours, f"{typed} >{tmp_path}/log 2>&1; exit\n".encode())
    command = ["srun", "--ntasks=2", "--time=5", "--pty", "bash", "--norc"]
    subprocess.run(command, cwd=ROOT, stdin=theirs, stdout=theirs, stderr=theirs, timeout=300, check=True)
    assert [segment["devices"] for segment in segments(only_run(tmp_path))] == [1]
