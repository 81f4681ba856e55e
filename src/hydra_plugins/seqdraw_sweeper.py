"""seqdraw's sweeper. Every Hydra program imports this file, so it imports seqdraw only when it sweeps."""

from dataclasses import dataclass
from typing import Any

from hydra.core.config_store import ConfigStore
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
        from seqdraw.cli.sweeper import sweep

        sweep(self._context, self._config, self._job, self._launcher, [*self._params, *arguments])


def _add_the_site_file_and_the_snapshot(config: DictConfig) -> None:
    """Our SLURM launcher takes the place of Hydra's, whose keys it shares."""
    if config.hydra.launcher._target_.endswith("submitit_launcher.SlurmLauncher"):
        from hydra_plugins.seqdraw_launchers import SlurmArrayConf

        keys: Any = OmegaConf.to_container(config.hydra.launcher)
        del keys["_target_"]
        with read_write(config):
            config.hydra.launcher = OmegaConf.merge(SlurmArrayConf, keys)
