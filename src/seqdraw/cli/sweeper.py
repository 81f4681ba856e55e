"""What the `grids` sweeper does: plan every run, skip those that are done, launch the rest and sum up."""

import copy
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from seqdraw.cli.composer import Composer
from seqdraw.cli.console import log, start_logging
from seqdraw.cli.job import Job, RunFailed
from seqdraw.cli.outcomes import STALE, describe, is_stale, other_precision
from seqdraw.cli.overrides import as_arguments, typed_axes
from seqdraw.cli.plan import PlannedRun, plan
from seqdraw.engine import assembly, ranks, timings
from seqdraw.engine.identity import readable_name, settings
from seqdraw.engine.locating import Located
from seqdraw.engine.run import Result
from seqdraw.errors import UserError
from seqdraw.files import writing


@dataclass
class Entry:
    """A planned run and what is known of it. With neither a result nor an error, it is still to do."""

    run: PlannedRun
    located: Located | None = None
    result: Result | None = None
    error: str | None = None

    @property
    def name(self) -> str:
        return self.located.folder.path.name if self.located else readable_name(settings(self.run.config))


def sweep(context: HydraContext, config: DictConfig, job: Job, launcher: Launcher, arguments: Sequence[str]) -> None:
    start_logging()
    is_here = config.hydra.runtime.choices["hydra/launcher"] == "basic"
    asked = config.hydra.launcher.get("nodes", 1) * config.hydra.launcher.get("tasks_per_node", 1)
    devices = ranks.place().world_size if is_here else getattr(launcher, "devices_per_run", asked)
    composer = Composer(context.config_loader, config.hydra.job.config_name, config.hydra.overrides.hydra)
    HydraConfig.instance().set_config(copy.deepcopy(config))  # For ${hydra:...}, as in a job.
    runs = plan(composer, typed_axes(arguments), devices)
    first = runs[0].config
    if first.runs_per_gpu != 1 and not hasattr(launcher, "runs_per_gpu"):
        raise UserError(
            "runs_per_gpu needs a launcher that packs runs. Use hydra/launcher=local_gpus or a SLURM preset."
        )
    entries = [_looked_up(run, job) for run in runs]
    if first.dry_run:
        return _list(entries)
    if first.fetch:
        _fetch(entries)
    else:
        # A lone run finds its own state, and says it in its own words.
        alone = is_here and len(entries) == 1
        pending = [entry for entry in entries if alone or not (entry.result or entry.error)]
        if pending:
            with writing(Path(first.out_dir).expanduser()):
                Path(first.out_dir).expanduser().mkdir(parents=True, exist_ok=True)
        size = 1 if is_here else config.hydra.sweeper.max_batch_size or len(pending) or 1
        for start in range(0, len(pending), size):
            if is_here and len(pending) > 1:
                log.info("\nRun %d of %d", start + 1, len(pending))
            _launch(launcher, pending[start : start + size], start, job)
        if not alone:
            _summarise(entries)
    job.results = {entry.located.folder.path: entry.result for entry in entries if entry.located and entry.result}
    if errors := [entry.error for entry in entries if entry.error]:
        raise RunFailed(errors[0])


def _looked_up(run: PlannedRun, job: Job) -> Entry:
    entry = Entry(run)
    try:
        entry.located = job.locator.locate(run.config)
        entry.result = None if run.config.rerun else entry.located.folder.final_result()
    except (UserError, OSError) as error:
        entry.error = str(error)
    return entry


def _launch(launcher: Launcher, entries: list[Entry], first_number: int, job: Job) -> None:
    returns = launcher.launch([as_arguments(entry.run.overrides) for entry in entries], first_number)
    start_logging()
    for entry, returned in zip(entries, returns, strict=True):
        entry.error = _error_of(returned)
        if entry.error is None:
            entry.located = job.locator.locate(entry.run.config)
            entry.result = job.results.get(entry.located.folder.path) or entry.located.folder.final_result()


def _error_of(returned: JobReturn) -> str | None:
    try:
        returned.return_value  # noqa: B018  It raises the job's error.
    except Exception as error:
        return str(error)
    return None


def _summarise(entries: list[Entry]) -> None:
    """Runs whose data is missing are only counted, under their error."""
    swept = _swept_keys([entry.run.overrides for entry in entries])
    log.info("")
    for entry in entries:
        if entry.located:
            values = [f"{key.lstrip('+')}={entry.run.overrides[key]}" for key in swept if key in entry.run.overrides]
            outcome = describe(entry.result) if entry.result else "failed" if entry.error else "not run"
            log.info("%s  %s  [%s]", " ".join(values), outcome, entry.name)
    _report_errors(entries)
    ended = [(entry.run.config, entry.result) for entry in entries if entry.result]
    if stale := sum(is_stale(*pair) for pair in ended):
        log.warning(STALE, f"{stale} of these results come")
    for note, count in Counter(filter(None, (other_precision(*pair) for pair in ended))).items():
        log.warning("%d of %d runs: %s", count, len(entries), note)


def _swept_keys(points: Sequence[Mapping[str, str]]) -> list[str]:
    keys = dict.fromkeys(key for point in points for key in point)
    return [key for key in keys if len({point[key] for point in points if key in point}) > 1]


def _report_errors(entries: list[Entry], level: int = logging.ERROR) -> None:
    for error, count in Counter(entry.error for entry in entries if entry.error).items():
        log.log(level, "%d of %d runs: %s", count, len(entries), error)


def _list(entries: list[Entry]) -> None:
    """The dry run. It shows hours for the recipes that the device check has timed."""
    left: list[tuple[int, float | None]] = []
    speeds = timings.load(entries[0].run.config.cache_dir)
    for entry in entries:
        config, state = entry.run.config, "cannot start"
        if entry.result:
            state = f"done, {describe(entry.result)}"
        elif entry.located and not entry.error:
            try:
                total = config.trainer.epochs * assembly.steps_per_epoch(config, entry.located.data)
                steps = total - (0 if config.rerun else entry.located.folder.steps_saved())
                left.append((steps, hours := speeds.hours(config, steps)))
                state = f"{steps:,} of {total:,} steps left" + ("" if hours is None else f", {hours:,.2f} hours")
            except UserError as error:
                entry.error = str(error)
        log.info("%s  %s", entry.name, state)
    done, timed = sum(bool(entry.result) for entry in entries), [hours for _, hours in left if hours is not None]
    cost = f" About {sum(timed):,.1f} hours on {speeds.device}" if timed else ""
    cost += "" if not timed else "." if len(timed) == len(left) else f" for the {len(timed)} runs that were timed."
    steps_left = f"{sum(steps for steps, _ in left):,}"
    log.info(
        "%d runs: %d done, %d to do, with %s steps left.%s", len(entries), done, len(entries) - done, steps_left, cost
    )
    _report_errors(entries, logging.WARNING)


def _fetch(entries: list[Entry]) -> None:
    """Looking the runs up has fetched and indexed the data. This adds the weights."""
    for config in {str(entry.run.config.model): entry.run.config for entry in entries}.values():
        assembly.build_model(config, outputs=2)
    _report_errors(entries)
    ready = sum(not entry.error for entry in entries)
    log.info("Data and weights are in place for %d of %d runs.", ready, len(entries))
