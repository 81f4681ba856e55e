"""The state of a plan's runs: before they start, in a dry run, and when they have ended."""

import logging
from collections import Counter
from dataclasses import dataclass

from seqdraw.cli.console import log
from seqdraw.cli.job import STALE, DataShelf, describe, is_stale
from seqdraw.cli.plan import PlannedRun
from seqdraw.engine import assembly
from seqdraw.engine.identity import readable_name, settings
from seqdraw.engine.run import Result, folder_of
from seqdraw.engine.run_folder import RunFolder
from seqdraw.errors import UserError


@dataclass
class Entry:
    """A planned run and what is known of it. With neither a result nor an error, it is still to do."""

    run: PlannedRun
    folder: RunFolder | None = None
    result: Result | None = None
    error: str | None = None

    @property
    def name(self) -> str:
        return self.folder.path.name if self.folder else readable_name(settings(self.run.config))

    @property
    def pending(self) -> bool:
        return self.result is None and self.error is None


def survey(runs: list[PlannedRun], shelf: DataShelf) -> list[Entry]:
    entries = [Entry(run) for run in runs]
    for entry in entries:
        try:
            entry.folder = folder_of(entry.run.config, shelf.get(entry.run.config))
            entry.result = None if entry.run.config.rerun else entry.folder.final_result()
        except UserError as error:
            entry.error = str(error)
    return entries


def summarise(entries: list[Entry]) -> None:
    """Runs whose data is missing are only counted, under their error."""
    log.info("")
    for entry in entries:
        if entry.folder:
            outcome = describe(entry.result) if entry.result else "failed" if entry.error else "not run"
            log.info("%s  %s", entry.name, outcome)
    _report_errors(entries)
    if stale := sum(is_stale(entry.result) for entry in entries if entry.result):
        log.warning(STALE, f"{stale} of these results come")


def _report_errors(entries: list[Entry], level: int = logging.ERROR) -> None:
    for error, count in Counter(entry.error for entry in entries if entry.error).items():
        log.log(level, "%d of %d runs: %s", count, len(entries), error)


def list_runs(entries: list[Entry], shelf: DataShelf) -> None:
    """The dry run."""
    left = 0
    for entry in entries:
        if entry.result:
            state = f"done, {describe(entry.result)}"
        elif entry.folder is None or entry.error:
            state = "cannot start"
        else:
            config = entry.run.config
            total = config.trainer.epochs * assembly.steps_per_epoch(config, shelf.get(config))
            steps = total - (0 if config.rerun else entry.folder.steps_saved())
            left, state = left + steps, f"{steps:,} of {total:,} steps left"
        log.info("%s  %s", entry.name, state)
    done = sum(bool(entry.result) for entry in entries)
    log.info("%d runs: %d done, %d to do, with %s steps left.", len(entries), done, len(entries) - done, f"{left:,}")
    _report_errors(entries, logging.WARNING)


def fetch(entries: list[Entry]) -> None:
    """The survey has fetched and indexed the data. This adds the weights."""
    for config in {str(entry.run.config.model): entry.run.config for entry in entries}.values():
        assembly.build_model(config, outputs=2)
    _report_errors(entries)
    ready = sum(not entry.error for entry in entries)
    log.info("Data and weights are in place for %d of %d runs.", ready, len(entries))
