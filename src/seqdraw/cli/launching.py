"""Hands runs to Hydra's launcher: one by one in this process, or all at once as a job array."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from seqdraw.cli import cluster
from seqdraw.cli.composer import Composer, composer_for, config_dir
from seqdraw.cli.console import log
from seqdraw.cli.job import DataShelf, Job
from seqdraw.cli.overrides import Point, as_arguments, quoted
from seqdraw.cli.sweep import Entry
from seqdraw.engine import ranks
from seqdraw.engine.run_folder import RunFolder
from seqdraw.errors import UserError


@dataclass(frozen=True)
class Site:
    """Where runs go: the `hydra...` overrides, and the user's folder of further configs."""

    overrides: Point
    extra_configs: Path | None

    @property
    def launcher(self) -> str:
        return self.overrides.get("hydra/launcher", "basic")

    @property
    def is_here(self) -> bool:
        return self.launcher == "basic"

    def hydra_config(self, composer: Composer, out_dir: str = ".") -> DictConfig:
        config = composer.with_hydra(self.overrides | {"out_dir": quoted(str(Path(out_dir).expanduser().absolute()))})
        if _is_slurm(config):
            presets = composer.options("hydra/launcher")
            cluster.apply_site_settings(config.hydra.launcher, self.launcher, presets, set(self.overrides))
        return config

    def devices(self, composer: Composer) -> int:
        """For each run."""
        if self.is_here:
            return ranks.place().world_size
        launcher = self.hydra_config(composer).hydra.launcher
        return launcher.get("nodes", 1) * launcher.get("tasks_per_node", 1)


def launch(site: Site, entries: list[Entry], shelf: DataShelf) -> None:
    """Fills in each entry's result or error."""
    if not entries:
        return
    out_dir = entries[0].run.config.out_dir
    try:
        Path(out_dir).expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot make the folder {out_dir} ({error.strerror}). Set out_dir elsewhere.") from None
    with composer_for(config_dir(), site.extra_configs) as composer:
        config = site.hydra_config(composer, out_dir)
        if site.is_here:
            return _one_by_one(_launcher(composer, config, Job(shelf)), entries)
        if not _is_slurm(config):
            return _together(_launcher(composer, config, Job()), entries)
    if not shutil.which("sbatch"):
        raise UserError(f"hydra/launcher={site.launcher} needs sbatch, which is not here. Run it on a login node.")
    # Hydra composes again when a job starts, so the configs must come from the snapshot too.
    folder = cluster.snapshot(Path(out_dir).expanduser(), config_dir(), site.extra_configs)
    with composer_for(folder / "seqdraw" / "configs", site.extra_configs and folder / "extra") as composer:
        config = site.hydra_config(composer, out_dir)
        cluster.run_from(config.hydra.launcher, folder)
        log.info("Submitting %d jobs, with logs in %s.", len(entries), config.hydra.sweep.dir)
        log.info("Waiting for them. Ctrl-C ends the wait, not the jobs; dry_run=true shows how far they are.")
        _together(_launcher(composer, config, Job()), entries)


def _is_slurm(config: DictConfig) -> bool:
    return config.hydra.launcher._target_.endswith("SlurmLauncher")


def _launcher(composer: Composer, config: DictConfig, job: Job) -> Launcher:
    context = HydraContext(composer.loader, Callbacks(config))
    return Plugins.instance().instantiate_launcher(hydra_context=context, task_function=job, config=config)


def _one_by_one(launcher: Launcher, entries: list[Entry]) -> None:
    for number, entry in enumerate(entries):
        if len(entries) > 1:
            log.info("\nRun %d of %d", number + 1, len(entries))
        _together(launcher, [entry], number)
        if entry.error and ranks.place().world_size > 1:
            return  # The ranks may be out of step now.


def _together(launcher: Launcher, entries: list[Entry], first_number: int = 0) -> None:
    from submitit.core.utils import UncompletedJobError

    try:
        returns = launcher.launch([as_arguments(entry.run.overrides) for entry in entries], first_number)
    except UncompletedJobError as error:
        cause = " ".join(str(error).strip().splitlines()[:2])
        raise UserError(
            f"SLURM refused or lost a job: {cause} Check {cluster.SITE_FILE} and the logs. "
            "Other jobs go on, and the same command submits what is not done."
        ) from None
    for entry, returned in zip(entries, returns, strict=True):
        if returned.status == JobStatus.COMPLETED:
            path, entry.result = returned.return_value
            entry.folder = RunFolder(path)
        else:
            entry.error = str(returned._return_value)
