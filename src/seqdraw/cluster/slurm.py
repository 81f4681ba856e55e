"""Submits a sweep as one SLURM job array, and collects what its runs return."""

import io
import logging
import pickle
import shutil
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import submitit
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, run_job, setup_globals
from omegaconf import DictConfig, OmegaConf, open_dict
from submitit.core.utils import FailedJobError, FailedSubmissionError

from seqdraw.cluster import sbatch, waiting
from seqdraw.cluster.child import Call, Outcome, RunLost
from seqdraw.cluster.gpus import warn_of_taking_turns
from seqdraw.cluster.pack import Pack, outcome_of, save_and_go_on
from seqdraw.cluster.site_file import SITE_FILE
from seqdraw.cluster.sweep import Sweep
from seqdraw.errors import UserError

log = logging.getLogger(__name__)


def launch(
    sweep: Sweep, settings: dict[str, Any], job_overrides: Sequence[Sequence[str]], first: int
) -> list[JobReturn]:
    """A job that is lost fails its own runs. Ctrl-C ends the wait, and leaves the jobs alone."""
    from seqdraw.cluster.snapshot import snapshot  # Not at the top: it imports torch, which a job may not need.

    sbatch.check_text(settings, sweep.folder)
    if missing := [name for name in ("sbatch", "srun") if not shutil.which(name)]:
        preset = sweep.config.hydra.runtime.choices.get("hydra/launcher")
        raise UserError(f"hydra/launcher={preset} needs {missing[0]}, which is not here. Run it on a login node.")
    setup_globals()
    code, hydra_state = snapshot(sweep.make_folder()), Singleton.get_state()
    configs = {number: sweep.compose(overrides) for number, overrides in enumerate(job_overrides, first)}
    calls = [
        (number, Call.of(partial(save_and_go_on, partial(_run, sweep, config, number, hydra_state)), code))
        for number, config in configs.items()
    ]
    size = settings["runs_per_gpu"]
    if size > 1 and "mps" not in str([settings["setup"], settings["gres"], settings["additional_parameters"]]).lower():
        warn_of_taking_turns(size)
    packs = [Pack(dict(calls[at : at + size]), settings["signal_delay_s"]) for at in range(0, len(calls), size)]
    try:
        with redirect_stderr(io.StringIO()):  # submitit prints sbatch's complaint, and raises it too.
            submitted = sbatch.executor(settings, code).submit_array(packs)
    except (FailedJobError, FailedSubmissionError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise UserError(f"SLURM refused the jobs: {cause}. Check {SITE_FILE} and the launcher's keys.") from None

    jobs = {job.job_id: _Job(job, list(pack.runs)) for job, pack in zip(submitted, packs, strict=True)}
    array, logs = submitted[0].job_id.partition("_")[0], submitted[0].paths.folder
    log.info("Submitted %s. Jobs: %d. Runs: %d. The first job's log is in %s", array, len(jobs), len(calls), logs)
    log.info("Waiting. Ctrl-C ends the wait and `scancel %s` the jobs; dry_run=true shows how far they are.", array)
    states = waiting.wait(jobs, lambda job: jobs[job].succeeded(), lambda job: jobs[job].reported())
    return [job.collect(number, configs[number], states.get(name)) for name, job in jobs.items() for number in job.runs]


def _run(sweep: Sweep, config: DictConfig, number: int, hydra_state: object) -> object:
    """On the node."""
    Singleton.set_state(hydra_state)
    setup_globals()
    with open_dict(config):
        config.hydra.job.id, config.hydra.job.num = submitit.JobEnvironment().job_id, number
    return run_job(sweep.task, config, "hydra.sweep.dir", "hydra.sweep.subdir", sweep.context).return_value


@dataclass(frozen=True)
class _Job:
    submitted: submitit.Job[Any]
    runs: list[int]

    def _outcomes(self, number: int) -> list[Outcome]:
        folder, ranks = self.submitted.paths.folder, range(self.submitted.num_tasks)
        return [outcome_of(folder, self.submitted.job_id, number, rank) for rank in ranks]

    def succeeded(self) -> bool:
        return all(self._outcomes(number)[0].returned.exists() for number in self.runs)

    def reported(self) -> bool:
        return self.submitted.paths.result_pickle.exists() or all(map(self._deciding_outcome, self.runs))

    def _deciding_outcome(self, number: int) -> Outcome | None:
        """Rank 0's result, or else the first error: the later ones only follow from it."""
        outcomes = self._outcomes(number)
        if outcomes[0].returned.exists():
            return outcomes[0]
        failed = [outcome for outcome in outcomes if outcome.raised.exists()]
        return min(failed, key=lambda outcome: outcome.raised.stat().st_mtime_ns, default=None)

    def collect(self, number: int, config: DictConfig, state: str | None) -> JobReturn:
        returned = JobReturn(
            overrides=list(config.hydra.overrides.task),
            cfg=OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]),
            hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
            working_dir=str(Path.cwd()),
            task_name=config.hydra.job.name,
            status=JobStatus.FAILED,
        )
        try:
            if (outcome := self._deciding_outcome(number)) is None:
                raise RunLost("The same command resumes it.")
            returned.return_value, returned.status = outcome.get(), JobStatus.COMPLETED
        except RunLost as error:
            job = f"Job {self.submitted.job_id} is {state}{self._why_not_requeued()}"
            returned.return_value = RunLost(f"{job}; see {self.submitted.paths.stdout}. {error}")
        except Exception as error:
            returned.return_value = error
        return returned

    def _why_not_requeued(self) -> str:
        with suppress(OSError):
            kind, trace = pickle.loads(self.submitted.paths.result_pickle.read_bytes())
            if kind == "error":
                return f" ({trace.strip().splitlines()[-1].partition(': ')[2].rstrip('.')})"
        return ""
