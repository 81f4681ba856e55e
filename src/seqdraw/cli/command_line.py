"""Rewrites a typed command where Hydra would misread it, and hands it over."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any, TextIO

from hydra.core.config_store import ConfigStore
from hydra.errors import ConfigCompositionException

from seqdraw.cli.plan import composed_runs
from seqdraw.config.composer import composer_for, own_hydra, refuse_hidden_files, search_path, short_errors
from seqdraw.config.overrides import as_arguments, for_hydra, typed_axes
from seqdraw.config.parsing import literal
from seqdraw.errors import UserError
from seqdraw.paths import config_dir
from seqdraw.runs.source_code import package_sources
from seqdraw.runs.stored_config import stored_config

# One run with any of these goes through the sweeper too.
_FOR_THE_SWEEPER = ("experiment=", "hydra/launcher=", "hydra/sweeper=", "dry_run=", "fetch=", "runs_per_gpu=")
_REPLAYED = "replayed_run"
_REPLACED_WHOLE = ("loss", "sampler", "algorithm", "optimizer", "schedule")


class CommandLine:
    """While it `is_pending`, call `hydra.main` on its `folder` inside `handed_to_hydra`."""

    def __init__(self, argv: Sequence[str]) -> None:
        package_sources()  # Before an edit can make the files differ from what is imported.
        known, rest = _parser().parse_known_args(argv)
        self.flags = [word for word in rest if word.startswith("-")]
        typed = [word for word in rest if word not in self.flags]
        if known.dry_run:
            typed.append("dry_run=true")
        if known.config_dir and not known.config_dir.is_dir():
            raise UserError(f"--config-dir {known.config_dir} is not a folder. Correct it.")
        is_sweep = known.multirun or any(word.lstrip("+").startswith(("experiment=", "hydra.mode=M")) for word in typed)
        is_sweep |= known.config_name != "config"  # Its file may ask for one.
        self.overrides = [for_hydra(word, is_sweep) for word in typed]
        self.folder, self.is_pending = _primary_folder(known.config_path), True
        self.replayed = self.folder.resolve() if (self.folder / "run.json").exists() else None
        if self.replayed:
            _offer_to_hydra(self.replayed, typed)
            self.folder, known.config_name = config_dir(), _REPLAYED
        if self.folder != config_dir():
            self.overrides.insert(0, search_path(config_dir()))
        if known.config_dir:
            for folder in (self.folder, config_dir()):
                refuse_hidden_files(known.config_dir, folder)
            self.flags.append(f"--config-dir={known.config_dir}")
        self.flags.append(f"--config-name={known.config_name}")

        if known.cfg or known.info or known.package:
            self._show_first_run(known)
        elif known.multirun or any(word.lstrip("+").startswith(_FOR_THE_SWEEPER) for word in typed):
            self.flags = ["--multirun", *(flag for flag in self.flags if flag not in ("--run", "-r"))]

    def _show_first_run(self, known: argparse.Namespace) -> None:
        own = [word for word in self.overrides if not word.lstrip("+~").startswith(("hydra.", "hydra/"))]
        with composer_for(self.folder, known.config_dir, config_name=known.config_name) as composer:
            first = composed_runs(composer, typed_axes(own))[0]
        self.overrides = [word for word in self.overrides if word not in own] + as_arguments(first.overrides)
        self.flags += [
            f"--{name}={getattr(known, name)}" for name in ("cfg", "info", "package") if getattr(known, name)
        ]
        if known.cfg == "job":
            self.flags.append("--resolve")  # Or the rate would show as the rule that finds it.

    @contextmanager
    def handed_to_hydra(self) -> Iterator[None]:
        """It stays pending if Hydra's defaults lack a typed key, which is then added by force.

        A swept option or a protocol's may have that key. If none has, the checks refuse it.
        """
        self.is_pending = False
        with short_errors(), own_hydra():
            try:
                with _as_command_line([*self.overrides, *self.flags]):
                    yield
            except ConfigCompositionException as error:
                lacking = [
                    word for word in self.overrides if f"Could not override '{word.partition('=')[0]}'." in str(error)
                ]
                is_group = "defaults list" in str(error)
                if not lacking or is_group or lacking[0].startswith(("hydra", "+")):
                    raise
                self.overrides = [f"++{word}" if word in lacking else word for word in self.overrides]
                self.is_pending = True


def _offer_to_hydra(run: Path, typed: list[str]) -> None:
    """Makes a run's stored config the main one. It goes on where the run lies today, even if it began as a rerun."""
    values = literal(stored_config(run) | {"out_dir": str(run.parent), "rerun": False, "reuse": False})
    for group in _REPLACED_WHOLE:
        if any(word.startswith(f"+{group}=") for word in typed):
            values[group] = {}  # Or the stored option's arguments would go to the new one.
    ConfigStore.instance().store(_REPLAYED, {"defaults": ["hydra_settings", "_self_"]} | values)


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
