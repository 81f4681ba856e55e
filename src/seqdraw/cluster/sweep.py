"""What both launchers take from Hydra."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from seqdraw.errors import UserError


@dataclass(frozen=True)
class Sweep:
    context: HydraContext
    task: TaskFunction
    config: DictConfig

    @property
    def folder(self) -> Path:
        return Path(str(self.config.hydra.sweep.dir)).expanduser().absolute()

    def make_folder(self) -> Path:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot make {self.folder} ({error.strerror}). Set out_dir elsewhere.") from None
        return self.folder

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """Called before any run starts. Hydra's launchers compose when a run does, from YAML that may have changed."""
        return self.context.config_loader.load_sweep_config(self.config, list(overrides))
