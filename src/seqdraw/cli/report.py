"""`scripts/report.py` and `seqdraw-report`."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seqdraw.cli.console import command, log
from seqdraw.errors import UserError
from seqdraw.report.build import Report, write_report
from seqdraw.report.experiments import Experiment, Table
from seqdraw.report.publish import publish
from seqdraw.report.runs import read_runs
from seqdraw.report.selection import conditions_of, selected
from seqdraw.report.stored import pack


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    with command():
        if arguments.pack:
            return _pack(arguments)
        if arguments.no_speeds:
            raise UserError("--no-speeds belongs to --pack. Add --pack FILE.")
        report = Report(arguments.out_dir, arguments.config_dir, _own_table(arguments), conditions_of(arguments.where))
        folder = (
            arguments.to or (arguments.out_dir.parent if arguments.out_dir.is_file() else arguments.out_dir) / "report"
        )
        try:
            files = write_report(report, folder)
        except OSError as error:
            raise UserError(f"Cannot write to {folder} ({error.strerror}). Choose another folder with --to.") from None
        _summarise(report)
        log.info("Wrote %s", files[0])
        if arguments.wandb:
            _publish(report, files, arguments)


def _parser() -> argparse.ArgumentParser:
    def path(text: str) -> Path:
        return Path(text).expanduser()

    parser = argparse.ArgumentParser(description="Write every experiment's table, plots and claims from stored runs.")
    add = parser.add_argument
    add("out_dir", type=path, nargs="?", default="runs", help="the folder of runs (default: runs)")
    add("--to", type=path, metavar="FOLDER", help="where to write (default: OUT_DIR/report)")
    add("--config-dir", type=path, action="append", default=[], metavar="FOLDER", help="your own experiments")
    add("--where", action="append", default=[], metavar="KEY=A,B", help="use only the runs with one of these values")
    add("--wandb", action="store_true", help="publish the report to W&B too")
    add("--wandb-project", metavar="NAME", help="default: WANDB_PROJECT, or seqdraw")
    add("--wandb-entity", metavar="NAME")
    add = parser.add_argument_group("a table of your own, written as pivot.csv, .md and .tex, with a plot").add_argument
    add("--rows", metavar="KEY", help="settings, with commas between (default: method)")
    add("--columns", metavar="KEY", help="likewise (default: metric)")
    add("--metric", metavar="NAME", help="metrics, with commas between")
    add("--baseline", action="append", metavar="VALUE", help="add paired intervals against this row or column")
    add("--select", metavar="NAME", help="in each cell, show the settings that are best in this validation metric")
    add = parser.add_argument_group("instead of a report").add_argument
    add("--pack", type=path, metavar="FILE", help="add the ended runs to a .jsonl file, a line each")
    add("--no-speeds", action="store_true", help="with --pack: blank the speeds, if the runs shared a machine")
    return parser


def _own_table(arguments: argparse.Namespace) -> Experiment | None:
    given = {"rows": arguments.rows, "columns": arguments.columns, "metrics": arguments.metric}
    lists: dict[str, Any] = {key: [name.strip() for name in text.split(",")] for key, text in given.items() if text}
    if not (lists or arguments.baseline or arguments.select):
        return None
    if not arguments.metric:
        raise UserError("A table needs a metric. Add one, such as --metric top1.")
    table = Table(title="Your table", baseline=arguments.baseline or [], select=arguments.select or "", **lists)
    return Experiment("pivot", table.with_a_plot(), "Your table")


def _summarise(report: Report) -> None:
    log.info("%s", report.census)
    judged = [verdict.claim for verdict in report.verdicts if verdict.ran]
    verdicts = [verdict for verdict in report.verdicts if verdict.claim in judged]
    for number, verdict in enumerate(verdicts):
        if not number or verdicts[number - 1].claim != verdict.claim:
            log.info("%s (%s)", verdict.claim.text, verdict.claim.source)
        log.info("  %-22s  %s", verdict.words, ": ".join(filter(None, [verdict.scope, verdict.weakest])))
        if verdict.caveat:
            log.info("  %-22s  (%s)", "", verdict.caveat)
    if count := len(report.verdicts) - len(verdicts):
        log.info("Claims with no runs to compare, so not enough evidence: %d.", count)
    if count := len(report.in_no_table):
        log.info("Runs in no table: %d. The page says why, and runs.csv has them all.", count)
    titles = [group.title for group in report.sections[0].groups] if report.own_table else []
    if len(titles) > 1:
        log.info(
            "Your table comes in %d parts, as its runs differ in other settings: %s. --where picks one.",
            len(titles),
            "; ".join(titles),
        )


def _pack(arguments: argparse.Namespace) -> None:
    runs = selected(read_runs(arguments.out_dir)[0], conditions_of(arguments.where))
    ended = [run.stored for run in runs if run.has_ended]
    total = pack(ended, arguments.pack, speeds=not arguments.no_speeds)
    log.info("Packed %d runs; %s now holds %d.", len(ended), arguments.pack, total)
    if len(ended) < len(runs):
        log.warning("Left out %d that failed or have not ended.", len(runs) - len(ended))


def _publish(report: Report, files: list[Path], arguments: argparse.Namespace) -> None:
    from seqdraw.runs import tracking

    if (mode := tracking.resolve_mode("auto")) == "disabled":
        raise UserError("WANDB_MODE=disabled forbids --wandb. Unset it.")
    session = tracking.Session()
    wandb, seconds = session.wandb, tracking.SERVER_SECONDS

    def send() -> str:
        project = arguments.wandb_project or wandb.setup().settings.project or tracking.DEFAULT_PROJECT
        limits = {"init_timeout": seconds, "finish_timeout": 4 * seconds, "finish_timeout_raises": True}
        settings = wandb.Settings(silent=True, console="off", **limits)
        return publish(
            wandb, report, files, project=project, entity=arguments.wandb_entity, mode=mode, settings=settings
        )

    try:
        place = session.wait_for(send, 5 * seconds + tracking.CLIENT_SECONDS)
    except (wandb.Error, TimeoutError) as error:
        cause = " ".join(str(error).split()).rstrip(".") or "no answer in time"
        fix = "Check --wandb-project and --wandb-entity, or set WANDB_MODE=offline."
        raise UserError(f"W&B did not take the report: {cause}. {fix}") from None
    finally:
        session.close()
    log.info("W&B: %s" if mode == "online" else "W&B is offline. To upload: wandb sync %s", shlex.quote(place))
