"""`scripts/report.py` and `seqdraw-report`."""

import argparse
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from seqdraw.cli.console import command, log
from seqdraw.errors import UserError
from seqdraw.report.build import Report, build_report, write_report


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Write both papers' tables, plots and claims from run folders.")
    parser.add_argument(
        "out_dir", type=Path, nargs="?", default=Path("runs"), help="the folder of runs (default: runs)"
    )
    parser.add_argument("--to", type=Path, metavar="FOLDER", help="where to write (default: OUT_DIR/report)")
    parser.add_argument("--wandb", action="store_true", help="publish the report to W&B too")
    parser.add_argument("--wandb-project", default="seqdraw", metavar="NAME")
    parser.add_argument("--wandb-entity", metavar="NAME")
    arguments = parser.parse_args(argv)
    with command():
        report = build_report(arguments.out_dir.expanduser())
        for line in report.skipped:
            log.warning("Skipped %s", line)
        folder = (arguments.to or arguments.out_dir / "report").expanduser()
        try:
            files = write_report(report, folder)
        except OSError as error:
            raise UserError(f"Cannot write to {folder} ({error.strerror}). Choose another folder with --to.") from None
        log.info("%s", report.census)
        for claim, findings in report.verdicts:
            log.info("%s (%s)", claim.text, claim.source)
            for finding in findings:
                log.info("  %-19s  %s", finding.verdict, finding.scope)
        log.info("Wrote %s", files[0])
        if arguments.wandb:
            _publish(report, files, arguments)


def _publish(report: Report, files: list[Path], arguments: argparse.Namespace) -> None:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    from seqdraw.engine.tracking import resolve_mode
    from seqdraw.report.publish import publish

    if (mode := resolve_mode("auto")) == "disabled":
        raise UserError("WANDB_MODE=disabled forbids --wandb. Unset it.")
    try:
        place = publish(report, files, arguments.wandb_project, arguments.wandb_entity, mode == "online")
    except wandb.Error as error:
        raise UserError(f"W&B refused the report: {error} Check --wandb-project and --wandb-entity.") from None
    log.info("W&B: %s" if mode == "online" else "W&B is offline. To upload: wandb sync %s", shlex.quote(place))
