"""seqdraw's sweeper. Every Hydra program imports this file, so it imports seqdraw only when it sweeps."""

import copy
from dataclasses import dataclass
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, read_write


@dataclass
class GridSweeperConf:
    _target_: str = f"{__name__}.GridSweeper"
    max_batch_size: int | None = None
    params: dict[str, str] | None = None


ConfigStore.instance().store("grids", GridSweeperConf, group="hydra/sweeper", provider="seqdraw")


class GridSweeper(Sweeper):
    """Like Hydra's basic sweeper, with its keys. It also expands an experiment's grids and skips finished runs."""

    def __init__(self, max_batch_size: int | None, params: dict[str, str] | None) -> None:
        self._params = [f"{key}={value}" for key, value in (params or {}).items()]

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        _add_the_site_file_and_the_snapshot(config)
        self._context, self._config = hydra_context, config
        self._job: Any = task_function
        self._launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> None:
        from seqdraw.cli.console import start_logging
        from seqdraw.cli.plan import plan
        from seqdraw.config.composer import Composer
        from seqdraw.config.overrides import typed_axes

        start_logging()
        hydra = self._config.hydra
        is_here = hydra.runtime.choices["hydra/launcher"] == "basic"
        asked = hydra.launcher.get("nodes", 1) * hydra.launcher.get("tasks_per_node", 1)
        devices = None if is_here else getattr(self._launcher, "devices_per_run", asked)
        composer = Composer(self._context.config_loader, hydra.job.config_name, hydra.overrides.hydra)
        HydraConfig.instance().set_config(copy.deepcopy(self._config))  # For ${hydra:...}, as in a job.
        planned = plan(composer, typed_axes([*self._params, *arguments]), devices)

        from seqdraw.cli.sweeper import sweep  # It imports torch, which a mistyped key need not wait for.

        sweep(planned, self._job, self._launcher, is_here, hydra.sweeper.max_batch_size)


def _add_the_site_file_and_the_snapshot(config: DictConfig) -> None:
    """Our SLURM launcher takes the place of Hydra's, whose keys it shares."""
    if config.hydra.launcher._target_.endswith("submitit_launcher.SlurmLauncher"):
        from hydra_plugins.seqdraw_launchers import SlurmArrayConf

        keys: Any = OmegaConf.to_container(config.hydra.launcher)
        del keys["_target_"]
        with read_write(config):
            config.hydra.launcher = OmegaConf.merge(SlurmArrayConf, keys)
