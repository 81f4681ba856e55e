"""`train.py` and `seqdraw-train`: `hydra.main`, after respelling what Hydra would misread."""

import argparse
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any, TextIO

import hydra
from hydra.errors import ConfigCompositionException

from seqdraw.cli.composer import composer_for, own_hydra, search_path, short_errors
from seqdraw.cli.console import command, log
from seqdraw.cli.job import Job, RunFailed
from seqdraw.cli.overrides import as_arguments, for_hydra, typed_axes
from seqdraw.cli.plan import plan
from seqdraw.engine.provenance import source_digest
from seqdraw.engine.signals import Stopped
from seqdraw.errors import UserError
from seqdraw.settings import config_dir

# sysexits' "try again later". The sbatch templates requeue on it.
STOPPED = 75
# One run with any of these goes through the sweeper too.
_FOR_THE_SWEEPER = ("experiment=", "hydra/launcher=", "hydra/sweeper=", "dry_run=", "fetch=", "runs_per_gpu=")
# A run's stored config has no `hydra` node to say this.
_REPLAYING = (
    *("hydra.run.dir=.", "hydra.sweep.dir=${out_dir}", "hydra.sweep.subdir=''", "hydra.output_subdir=null"),
    *("hydra/job_logging=none", "hydra/hydra_logging=none", "hydra/sweeper=grids"),
)


def main(argv: Sequence[str] | None = None) -> None:
    """Exits with 0 if every run is finished or diverged, 1 if one failed, and 2 for a bad command."""
    with command():
        try:
            run_command(sys.argv[1:] if argv is None else argv, Job())
        except RunFailed:
            raise SystemExit(1) from None
        except Stopped as stop:
            log.warning("Stopped by %s and saved. Run the same command to resume.", stop)
            raise SystemExit(130 if stop.number == signal.SIGINT else STOPPED) from None


def run_command(argv: Sequence[str], job: Job) -> None:
    source_digest()  # Before an edit can make the files differ from what was imported.
    known, rest = _parser().parse_known_args(argv)
    flags = [word for word in rest if word.startswith("-")]
    typed = [word for word in rest if word not in flags] + ["dry_run=true"] * known.dry_run
    if known.config_dir and not known.config_dir.is_dir():
        raise UserError(f"--config-dir {known.config_dir} is not a folder. Correct it.")
    is_sweep = known.multirun or any(word.lstrip("+").startswith(("experiment=", "hydra.mode=M")) for word in typed)
    is_sweep |= known.config_name != "config"  # Its file may ask for one.
    overrides = [for_hydra(word, is_sweep) for word in typed]
    primary = _primary_folder(known.config_path)
    if primary != config_dir():
        overrides = [*_REPLAYING * (primary / "run.json").exists(), search_path(config_dir()), *overrides]
    flags += [f"--config-dir={known.config_dir}"] * bool(known.config_dir) + [f"--config-name={known.config_name}"]

    if shown := [f"--{name}={value}" for name in ("cfg", "info", "package") if (value := getattr(known, name))]:
        own = [word for word in overrides if not word.lstrip("+~").startswith(("hydra.", "hydra/"))]
        with composer_for(primary, known.config_dir, known.config_name) as composer:
            first = plan(composer, typed_axes(own))[0].overrides
        overrides, flags = [word for word in overrides if word not in own] + as_arguments(first), flags + shown
        flags += ["--resolve"] * (known.cfg == "job")  # Or the rate would show as the rule that finds it.
    elif known.multirun or any(word.lstrip("+").startswith(_FOR_THE_SWEEPER) for word in typed):
        flags = ["--multirun", *(flag for flag in flags if flag not in ("--run", "-r"))]
    with short_errors(), own_hydra():
        _hydra_main(job, primary, overrides, flags)


def _hydra_main(job: Job, primary: Path, overrides: list[str], flags: list[str]) -> None:
    try:
        with _as_command_line([*overrides, *flags]):
            hydra.main(str(primary), "config", version_base="1.3")(job)()
    except ConfigCompositionException as error:
        # The defaults lack a typed key, but a swept option or a protocol's may have it. If not, the checks refuse it.
        lacking = [word for word in overrides if f"Could not override '{word.partition('=')[0]}'." in str(error)]
        if not lacking or lacking[0].startswith(("hydra", "+")):
            raise
        _hydra_main(job, primary, ["++" * (word in lacking) + word for word in overrides], flags)


@contextmanager
def _as_command_line(arguments: list[str]) -> Iterator[None]:
    """With HYDRA_FULL_ERROR, Hydra raises an error instead of printing its traceback."""
    argv, was_set = sys.argv, "HYDRA_FULL_ERROR" in os.environ
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = [*argv[:1], *arguments], "1"
    try:
        with redirect_stderr(_WithoutHydrasNote(sys.stderr)):
            yield
    finally:
        sys.argv = argv
        if not was_set:
            del os.environ["HYDRA_FULL_ERROR"]


class _WithoutHydrasNote:
    """Hydra lists a failed job's overrides, which would bury the one line that says what to do."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if text.startswith("Error executing job with overrides") else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _primary_folder(typed: Path | None) -> Path:
    if typed is None:
        return config_dir()
    # Hydra would start from the script's folder, which for an installed command is of no use.
    if found := next((path for path in (typed, config_dir().parent / typed) if path.is_dir()), None):
        return found.absolute()
    raise UserError(f"--config-path {typed} is not a folder. Correct it.")


def _parser() -> argparse.ArgumentParser:
    """Our own flags, and those of Hydra's that take a value or that we must know of. The rest pass through."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--local-rank", "--local_rank")  # From torch.distributed.launch, which also sets LOCAL_RANK.
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--config-path", "-cp", type=Path)
    parser.add_argument("--config-dir", "-cd", type=Path)
    parser.add_argument("--config-name", "-cn", default="config")
    parser.add_argument("--cfg", "-c")
    parser.add_argument("--package", "-p")
    parser.add_argument("--info", "-i", nargs="?", const="all")
    return parser
