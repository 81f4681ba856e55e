"""The life of the presets' jobs, with the real batch script and submitit on a stand-in for SLURM."""

import os
import signal

import pytest

from seqdraw.cluster import waiting
from tests.cluster.sweeping import await_event, in_background, let_go, outcomes
from tests.cluster.toy import events, story
from tests.running import wait_for

pytestmark = pytest.mark.integration

PRESET = "hydra/launcher=slurm_v100"


def send(slurm, job, number):
    """To the tasks alone, as SLURM does where it tracks processes by cgroup."""
    for path in slurm.glob(f"{job}.*.pid"):
        os.kill(int(path.read_text()), number)


def requeues(slurm):
    return [float(line) for line in (slurm / "requeues").read_text().split()] if (slurm / "requeues").exists() else []


def test_runs_are_packed_in_order_and_a_failure_or_a_crash_is_one_runs_alone(launcher, slurm, out):
    returns = launcher(PRESET, "runs_per_gpu=3").sweep("killed", "quick1", "raises", "quick2", first=4)
    killed, *rest = outcomes(returns)
    assert "Job 1_0 is FAILED" in killed and "signal 9" in killed and rest == [5, "ValueError: no good", 7]
    assert [returned.cfg.run for returned in returns] == ["killed", "quick1", "raises", "quick2"]
    packed, alone = events(out, "quick1")[0], events(out, "quick2")[0]
    assert (packed["SEQDRAW_RUNS_SHARING_CPUS"], alone["SEQDRAW_RUNS_SHARING_CPUS"]) == ("3", "1")
    assert packed["SRUN_CPUS_PER_TASK"] == "8" and packed["code"].startswith(f"{out}/.snapshots/")
    assert "[5] quick1 speaks" in (slurm / "1_0.log").read_text()


def test_a_packed_job_requeues_once_when_all_have_saved_and_redoes_nothing(launcher, slurm, out, said, toy_configs):
    result = in_background(launcher(PRESET, "runs_per_gpu=3").sweep, "quick", "waits", "slow")
    await_event(out, "began", "waits", "slow")
    wait_for(lambda: list(out.glob(".slurm/1/*run0.returned.pkl")))
    (toy_configs / "config.yaml").write_text("edited: [")
    send(slurm, "1", signal.SIGUSR2)
    await_event(out, "began", "waits", "slow", times=2)
    wait_for(lambda: any("Job 1 was requeued" in line for line in said))
    let_go(out, "waits", "slow")
    assert outcomes(result()) == [0, 1, 2]
    assert story(out, "quick") == ["began", "ended"]
    assert story(out, "waits") == story(out, "slow") == ["began", "saved", "began", "ended"]
    (requeued,) = requeues(slurm)
    assert requeued > events(out, "slow", "saved")[0]["time"]
    assert [began["SEQDRAW_RUNS_SHARING_CPUS"] for began in events(out, "slow", "began")] == ["3", "3"]


def test_a_run_that_hangs_does_not_cost_the_job_its_requeue(launcher, slurm, out):
    result = in_background(launcher(PRESET, "hydra.launcher.signal_delay_s=1").sweep, "deaf")
    await_event(out, "began", "deaf")
    send(slurm, "1", signal.SIGUSR2)
    await_event(out, "began", "deaf", times=2)
    let_go(out, "deaf")
    assert outcomes(result()) == [0] and len(requeues(slurm)) == 1


def test_a_job_that_has_used_up_its_requeues_says_so(launcher, slurm, out):
    result = in_background(
        launcher(PRESET, "hydra.launcher.timeout_min=5", "hydra.launcher.max_num_timeout=0").sweep, "waits"
    )
    await_event(out, "began", "waits")
    send(slurm, "1", signal.SIGUSR2)
    (error,) = outcomes(result())
    assert "timed-out too many times" in error and story(out, "waits") == ["began", "saved"] and not requeues(slurm)


@pytest.mark.parametrize("state", ["PREEMPTED", "gone from the queue"])
def test_a_pre_emption_that_cancels_saves_the_runs_and_is_noticed(launcher, slurm, out, state):
    result = in_background(launcher(PRESET, "runs_per_gpu=2").sweep, "quick", "waits1", "waits2")
    await_event(out, "began", "waits1", "waits2")
    wait_for(lambda: list(out.glob(".slurm/1_0/*run0.returned.pkl")))
    send(slurm, "1_0", signal.SIGTERM)
    await_event(out, "saved", "waits1")
    os.killpg(int((slurm / "1_0.group").read_text()), signal.SIGKILL)
    (slurm / "1_0").write_text("PREEMPTED 0") if state == "PREEMPTED" else (slurm / "1_0").unlink()
    let_go(out, "waits2")
    first, lost, last = outcomes(result())
    assert (first, last) == (0, 2) and f"Job 1_0 is {state}" in lost and "same command resumes" in lost


def test_training_goes_on_after_a_sigterm_that_nothing_follows(launcher, slurm, out):
    result = in_background(launcher(PRESET).sweep, "waits")
    await_event(out, "began", "waits")
    send(slurm, "1", signal.SIGTERM)
    await_event(out, "saved", "waits")
    let_go(out, "waits")
    assert outcomes(result()) == [0] and story(out, "waits") == ["began", "saved", "ended"]


def test_one_ranks_failure_ends_the_job_with_that_ranks_error(launcher, slurm):
    returns = launcher(PRESET, "hydra.launcher.tasks_per_node=2").sweep("second_rank_raises")
    assert outcomes(returns) == ["ValueError: no good"]


def test_the_ranks_of_a_run_requeue_once(launcher, slurm, out):
    result = in_background(launcher(PRESET, "hydra.launcher.tasks_per_node=2").sweep, "waits")
    await_event(out, "began", "waits", times=2)
    send(slurm, "1", signal.SIGUSR2)
    await_event(out, "began", "waits", times=4)
    let_go(out, "waits")
    assert outcomes(result()) == [0] and len(requeues(slurm)) == 1
    assert sorted(saved["rank"] for saved in events(out, "waits", "saved")) == ["0", "1"]


def test_a_users_module_imports_and_the_wait_ends_without_squeue(launcher, slurm, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "users_module.py").write_text("VALUE = 0.25")
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    (slurm / "silent").touch()
    assert outcomes(launcher(PRESET).sweep("imports", "raises")) == [0.25, "ValueError: no good"]


@pytest.mark.parametrize("name", ["with space", "at 12:30", "$(touch made) `touch made`;"])
def test_an_odd_out_dir_stays_text(launcher, slurm, tmp_path, name):
    assert outcomes(launcher(PRESET, f"out_dir='{tmp_path / name}'").sweep("quick")) == [0]
    assert events(tmp_path / name, "quick")[0]["code"].startswith(f"{tmp_path / name}/.snapshots/")
    assert not list(tmp_path.rglob("made"))


def test_a_job_that_slurm_holds_back_is_named_once(slurm, said):
    for job, reason in {"4_0": "Priority", "4_1": "PartitionTimeLimit", "4_2": "PartitionTimeLimit"}.items():
        (slurm / job).write_text(f"PENDING 0 {reason}")
    assert waiting.wait(["4_0", "4_1", "4_2"], succeeded=lambda job: bool(said), reported=lambda job: False) == {}
    (line,) = said
    assert "4_1" in line and "PartitionTimeLimit" in line
