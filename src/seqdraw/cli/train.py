"""`train.py` and `seqdraw-train`."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import hydra
from hydra._internal.utils import get_args_parser

from seqdraw.cli import launching, sweep
from seqdraw.cli.composer import composer_for, config_dir
from seqdraw.cli.console import command, log
from seqdraw.cli.job import DataShelf
from seqdraw.cli.overrides import as_arguments, points, typed_axes
from seqdraw.cli.plan import plan
from seqdraw.engine.provenance import source_digest
from seqdraw.engine.signals import Stopped
from seqdraw.errors import UserError

# sysexits' "try again later". The sbatch templates requeue on it.
STOPPED = 75


def main(argv: Sequence[str] | None = None) -> None:
    """Exits with 0 if every run is finished or diverged, 1 if one failed, and 2 for a bad command."""
    source_digest()  # Before an edit can make the files differ from what was imported.
    with command():
        parser = get_args_parser()
        parser.add_argument("--dry-run", action="store_true", help="list the runs and the steps that are left")
        try:
            succeeded = _train(parser.parse_intermixed_args(argv))
        except Stopped as stop:
            log.warning("Stopped by %s and saved. Run the same command to resume.", stop)
            raise SystemExit(130 if stop.number == signal.SIGINT else STOPPED) from None
        if not succeeded:
            raise SystemExit(1)


def _train(arguments: argparse.Namespace) -> bool:
    extra = Path(arguments.config_dir) if arguments.config_dir else None
    if extra and not extra.is_dir():
        raise UserError(f"--config-dir {extra} is not a folder. Correct it.")
    if arguments.config_path or arguments.config_name or any("hydra/sweeper" in item for item in arguments.overrides):
        raise UserError("The main config and the sweeper are fixed. Add options and experiments with --config-dir.")
    if arguments.help or arguments.hydra_help or arguments.shell_completion:
        return _let_hydra_answer(arguments, arguments.overrides)

    for_hydra = [item for item in arguments.overrides if item.lstrip("+~").startswith(("hydra.", "hydra/"))]
    own = [item for item in arguments.overrides if item not in for_hydra]
    is_sweep = arguments.multirun or any(item.lstrip("+").startswith("experiment=") for item in own)
    typed = typed_axes(own + ["dry_run=true"] * arguments.dry_run, is_sweep)
    site = launching.Site(points(typed_axes(for_hydra, sweep=False))[0], extra)
    with composer_for(config_dir(), extra) as composer:
        runs = plan(composer, typed, site.devices(composer))
    first, shelf = runs[0], DataShelf()
    if arguments.cfg or arguments.info:
        return _let_hydra_answer(arguments, as_arguments(first.overrides | site.overrides))
    if first.config.dry_run:
        sweep.list_runs(sweep.survey(runs, shelf), shelf)
        return True

    # A lone run finds its own state, and says it in its own words.
    alone = len(runs) == 1 and site.is_here and not first.config.fetch
    entries = [sweep.Entry(first)] if alone else sweep.survey(runs, shelf)
    if first.config.fetch:
        sweep.fetch(entries)
    else:
        launching.launch(site, [entry for entry in entries if entry.pending], shelf)
        if not alone:
            sweep.summarise(entries)
    return not any(entry.error for entry in entries)


def _let_hydra_answer(arguments: argparse.Namespace, overrides: list[str]) -> bool:
    """--help, --cfg, --info and shell completion are Hydra's own."""
    switches = ("help", "hydra_help", "shell_completion", "resolve")
    flags = [f"--{name.replace('_', '-')}" for name in switches if getattr(arguments, name)]
    for name in ("cfg", "package", "info", "config_dir"):
        flags += [f"--{name.replace('_', '-')}={value}"] if (value := getattr(arguments, name)) else []
    sys.argv[1:] = [*overrides, *flags]
    hydra.main(str(config_dir()), "config", version_base="1.3")(lambda config: None)()
    return True
