"""What a sweep prints of its runs: before them in a dry run, and after them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from seqdraw.cli.console import log
from seqdraw.cli.outcomes import describe, headline, label_of, other_version
from seqdraw.config.composer import Composed
from seqdraw.config.schema import Config
from seqdraw.engine.checks import count_steps
from seqdraw.engine.work import count_work
from seqdraw.errors import UserError
from seqdraw.papers.speeds import Speed, printed_speed
from seqdraw.runs import timings
from seqdraw.runs.locating import Run
from seqdraw.runs.name import readable_name, settings
from seqdraw.runs.records import Result


@dataclass
class Entry:
    """A planned run and what is known of it. With neither a result nor an error, it is still to do."""

    planned: Composed
    run: Run | None = None
    result: Result | None = None
    error: str | None = None
    hours: float | None = None  # that are left, as a dry run estimates them

    @property
    def name(self) -> str:
        return self.run.folder.path.name if self.run else readable_name(settings(self.planned.config))


def summarise(entries: list[Entry]) -> None:
    """A table. Runs whose data is missing are only counted, under their error."""
    swept = _swept_keys([entry.planned.overrides for entry in entries])
    rows = [_row(entry, swept) for entry in entries if entry.run]
    if rows:
        table = pd.DataFrame(rows, dtype=object).fillna("")
        settings = [key.lstrip("+") for key in swept]
        scores = sorted(table.columns.drop([*settings, "status", "run"]), key=lambda name: not name.startswith("val_"))
        table = table[[*dict.fromkeys(settings), *scores, "status", "run"]]
        log.info("\n%s", table.to_string(index=False))
        log.info("Each run's folder, in %s, ends in its `run`.", entries[0].planned.config.out_dir)
    report_errors(entries)
    report_warnings(entries)
    versions = Counter(other_version(entry.result) for entry in entries if entry.result)
    for version in filter(None, versions):
        log.info("%d of these runs were trained with seqdraw %s.", versions[version], version)


def _row(entry: Entry, swept: list[str]) -> dict[str, str]:
    row = {key.lstrip("+"): entry.planned.overrides.get(key, "") for key in swept}
    if entry.result:
        row |= {name: f"{value:.2f}" for name, value in headline(entry.result).items()}
        status = f"{entry.result['status']} ({label_of(entry.result)})"
    else:
        status = "failed" if entry.error else "not run"
    return row | {"status": status, "run": entry.name[-10:]}


def _swept_keys(points: Sequence[Mapping[str, str]]) -> list[str]:
    keys = dict.fromkeys(key for point in points for key in point)
    return [key for key in keys if len({point[key] for point in points if key in point}) > 1]


def report_errors(entries: list[Entry]) -> None:
    for error, count in Counter(entry.error for entry in entries if entry.error).items():
        log.error("%d of %d runs: %s", count, len(entries), error)


def report_warnings(entries: list[Entry]) -> None:
    hashes: dict[str, list[str]] = {}
    for entry in entries:
        if entry.run:
            for warning in entry.run.warnings:
                hashes.setdefault(warning, []).append(entry.name[-10:])
    for warning, concerned in hashes.items():
        which = f" ({', '.join(concerned)})" if len(concerned) < len(entries) else ""
        log.warning("%d of %d runs%s: %s", len(concerned), len(entries), which, warning)


def _papers_speed(config: Config) -> Speed | None:
    return printed_speed(settings(config)) if config.protocol == "paper" else None


def list_runs(entries: list[Entry]) -> None:
    """The dry run. Its hours are from the device check, or without one from the speeds that a paper prints."""
    speeds = timings.load(entries[0].planned.config.cache_dir)
    steps_left, hours_left, device = [], [], speeds.device
    for entry in entries:
        state = f"done, {describe(entry.result)}" if entry.result else "cannot start"
        if entry.run and not entry.result and not entry.error:
            run = entry.run
            try:
                total = count_steps(run.config, run.data, run.splits)
                saved = 0 if run.config.rerun else run.folder.steps_saved()
                steps, images = count_work(run.config, run.data, run.splits, saved)
            except UserError as error:
                entry.error = str(error)
            else:
                steps_left.append(steps)
                state = f"{steps:,} of {total:,} steps left"
                entry.hours = speeds.hours(run.config, steps, images)
                if not speeds.seconds and (printed := _papers_speed(run.config)):
                    entry.hours = steps / printed.steps_per_second / 3600
                    device = f"{printed.device}, at the paper's speeds and without scoring"
                if entry.hours is not None:
                    hours_left.append(entry.hours)
                    state += f", {entry.hours:,.2f} hours"
        log.info("%s  %s", entry.name, state)

    done, stuck = sum(bool(entry.result) for entry in entries), sum(bool(entry.error) for entry in entries)
    line = f"{len(entries)} runs: {done} done, {len(steps_left)} to do, with {sum(steps_left):,} steps left."
    if stuck:
        line += f" {stuck} cannot start."
    if hours_left:
        scope = "" if len(hours_left) == len(steps_left) else f", for the {len(hours_left)} runs whose speed is known"
        line += f" About {sum(hours_left):,.1f} hours on {device}{scope}."
    log.info("%s", line)
