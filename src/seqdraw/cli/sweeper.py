"""What the `grids` sweeper does with its planned runs: skip those that are done, launch the rest and sum up."""

from contextlib import suppress
from pathlib import Path

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher

from seqdraw.cli.console import log, start_logging
from seqdraw.cli.job import Job, RunFailed
from seqdraw.cli.sweep_summary import Entry, list_runs, report_errors, report_warnings, summarise
from seqdraw.config.composer import Composed
from seqdraw.config.overrides import as_arguments
from seqdraw.engine import graph_trial, hardware
from seqdraw.errors import UserError
from seqdraw.files import writing
from seqdraw.runs.records import stored_result
from seqdraw.tasks.networks import seeded_network


def sweep(planned: list[Composed], job: Job, launcher: Launcher, is_here: bool, batch_size: int | None) -> None:
    """`is_here` if the launcher runs its jobs in this process."""
    first = planned[0].config
    if first.runs_per_gpu != 1 and not hasattr(launcher, "runs_per_gpu"):
        raise UserError(
            "runs_per_gpu needs a launcher that packs runs. Use hydra/launcher=local_gpus or a SLURM preset."
        )
    entries = [_looked_up(one, job) for one in planned]
    if first.dry_run:
        return _dry_run(entries, launcher, batch_size)
    if first.fetch:
        _fetch(entries)
    else:
        # A lone run finds its own state, and says it in its own words.
        job.is_alone = is_here and len(entries) == 1
        pending = [entry for entry in entries if job.is_alone or not (entry.result or entry.error)]
        if pending:
            with writing(Path(first.out_dir).expanduser()):
                Path(first.out_dir).expanduser().mkdir(parents=True, exist_ok=True)
        if is_here and len(pending) > 1:
            _try_graphs(pending)
        size = 1 if is_here else batch_size or len(pending) or 1
        for start in range(0, len(pending), size):
            if is_here and len(pending) > 1:
                log.info("\nRun %d of %d", start + 1, len(pending))
            _launch(launcher, pending[start : start + size], start, job)
        if not job.is_alone:
            summarise(entries)
    job.results = {entry.run.folder.path: entry.result for entry in entries if entry.run and entry.result}
    _raise_first_error(entries)


def _raise_first_error(entries: list[Entry]) -> None:
    for entry in entries:
        if entry.error:
            raise RunFailed(entry.error)


def _dry_run(entries: list[Entry], launcher: Launcher, batch_size: int | None) -> None:
    """Lists the runs and what would be submitted. Why any cannot start comes last, where it is seen."""
    unfinished = [entry for entry in entries if not entry.result]
    pending = [entry for entry in unfinished if not entry.error]
    list_runs(entries)
    if unfinished and hasattr(launcher, "preview"):
        if not pending:
            log.info("\nNothing would be submitted now. What follows holds once the runs can start.")
        shown = pending or unfinished
        if batch_size and batch_size < len(shown):
            log.info(
                "\nThe runs are submitted %d at a time (max_batch_size). What follows is for the first.", batch_size
            )
        launcher.preview([entry.hours for entry in shown[: batch_size or None]])
    report_warnings(entries)
    report_errors(entries)
    _raise_first_error(entries)


def _looked_up(planned: Composed, job: Job) -> Entry:
    entry = Entry(planned)
    try:
        entry.run = job.locator.run_of(planned.config)
        entry.result = stored_result(entry.run)
    except (UserError, OSError) as error:
        entry.error = str(error)
    return entry


def _try_graphs(entries: list[Entry]) -> None:
    """Once the first run has begun, this process holds the GPU, which may then admit no trial."""
    for entry in entries:
        if entry.run:
            with suppress(UserError):  # The run itself reports it.
                graph_trial.try_ahead(entry.run, hardware.choose_runtime(entry.run.config))


def _launch(launcher: Launcher, entries: list[Entry], first_number: int, job: Job) -> None:
    returns = launcher.launch([as_arguments(entry.planned.overrides) for entry in entries], first_number)
    start_logging()
    for entry, returned in zip(entries, returns, strict=True):
        entry.error = _error_of(returned, raises=job.is_alone)
        if entry.error is None:
            entry.run = job.locator.run_of(entry.planned.config)
            entry.result = job.results.get(entry.run.folder.path) or entry.run.folder.final_result()


def _error_of(returned: JobReturn, raises: bool) -> str | None:
    try:
        returned.return_value  # noqa: B018  It raises the job's error.
    except Exception as error:
        if raises:
            raise
        return str(error)
    return None


def _fetch(entries: list[Entry]) -> None:
    """Looking the runs up has fetched and indexed the data. This adds the weights."""
    for config in {str(entry.planned.config.model): entry.planned.config for entry in entries}.values():
        seeded_network(config, outputs=2)
    report_errors(entries)
    ready = sum(not entry.error for entry in entries)
    log.info("Data and weights are in place for %d of %d runs.", ready, len(entries))
