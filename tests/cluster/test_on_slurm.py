"""On a real SLURM with two free CPUs and no GPUs: `scripts/test.sh -m slurm -n 0`."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.running import ROOT, TINY, assert_same_ending, only_run, result_of, run_folders, start, train, wait_for

pytestmark = [pytest.mark.slurm, pytest.mark.skipif(not shutil.which("sbatch"), reason="needs SLURM")]
NO_GPU = [
    f"hydra.launcher.{setting}" for setting in ("constraint=null", "gpus_per_node=null", "cpus_per_task=1", "mem_gb=3")
]
# Over a minute, so that the signal, which comes 40 to 70 seconds in, stops it on the way.
LONG = [*TINY, "loss=wswr", "trainer.epochs=400", "trainer.eval_every=100"]


def stretches(folder):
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
    assert [stretch["devices"] for stretch in stretches(only_run(tmp_path))] == [2]


def test_jobs_that_reach_their_time_limit_are_requeued_and_end_like_an_unbroken_run(tmp_path):
    (tmp_path / "template").mkdir()
    submit("single", tmp_path / "template", ["--time=5", "--signal=USR2@230"], LONG)
    limit = ["hydra.launcher.timeout_min=5", "hydra.launcher.signal_delay_s=230"]
    sweep(tmp_path / "preset", *LONG, "hydra/launcher=slurm_v100", *limit)
    wait_for(lambda: list(tmp_path.glob("template/*/result.json")), 900)
    train(tmp_path / "whole", *LONG)
    for name in ("template", "preset"):
        assert len(stretches(only_run(tmp_path / name))) > 1
        assert_same_ending(only_run(tmp_path / name), only_run(tmp_path / "whole"))


def test_the_multinode_template_requeues_on_the_signal(tmp_path):
    job = submit("multinode", tmp_path, ["--nodes=1", "--ntasks-per-node=2"], [*TINY, "trainer.epochs=40"])
    wait_for(lambda: list(tmp_path.glob("*/checkpoint.pt")), 300)
    subprocess.run(["scancel", "--signal=USR2", job], check=True)
    wait_for(lambda: list(tmp_path.glob("*/result.json")), 600)
    assert [stretch["devices"] for stretch in stretches(only_run(tmp_path))] == [2, 2]
