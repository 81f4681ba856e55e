"""The function that Hydra calls for each run, under any sweeper and launcher."""

import gc
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from seqdraw.cli import protocols
from seqdraw.cli.composer import Composer, Tree, as_config, as_tree
from seqdraw.cli.console import log, start_logging
from seqdraw.cli.outcomes import announce
from seqdraw.cli.overrides import points, typed_axes
from seqdraw.engine import assembly, ranks
from seqdraw.engine.checks import check
from seqdraw.engine.locating import Locator
from seqdraw.engine.objective import objective_of_result
from seqdraw.engine.provenance import source_digest
from seqdraw.engine.run import Result, run
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError


class RunFailed(Exception):
    """Has been reported. It holds only a message, so that a sweep does not keep a failed run's tensors alive."""


@dataclass
class Job:
    locator: Locator = field(default_factory=Locator)
    results: dict[Path, Result] = field(default_factory=dict)  # of this command's runs, for `seqdraw.api`

    def __call__(self, tree: DictConfig) -> float | None:
        """Returns the objective. Reports failure by raising: `sys.exit` would end the whole sweep."""
        start_logging()
        source_digest()  # Before an edit can make the files differ from what was imported.
        config = _checked_config(as_tree(tree))
        try:
            located = self.locator.locate(config)
            result = self.results[located.folder.path] = run(config, located)
            announce(config, located.folder.path, result)
            return objective_of_result(config.objective, result)
        except (UserError, OSError) as error:
            log.error("%s", message := str(error))
        except Exception as error:
            log.exception("%s", message := f"{type(error).__name__}: {error}")
        finally:
            gc.collect()
        ranks.abort_if_joined()
        raise RunFailed(message)


def _checked_config(tree: Tree) -> Config:
    hydra = HydraConfig.get()
    sweeper = hydra.runtime.choices.get("hydra/sweeper") if hydra.mode == RunMode.MULTIRUN else None
    (given,) = points(typed_axes(hydra.overrides.task))
    if protocols.is_pending(tree, given):
        composer = Composer(GlobalHydra.instance().config_loader(), hydra.job.config_name, hydra.overrides.hydra)
        config, applied = composer.compose(given)
        if lacking := given.keys() - applied.keys():
            config, _ = composer.compose({"++" * (key in lacking) + key: text for key, text in given.items()})
    else:
        config = as_config(tree)
    check(config, ranks.place().world_size)
    if sweeper != "grids":
        wanted = {
            "an experiment's grids": "grids" in (tree.get("experiment") or ()),
            "runs_per_gpu": not sweeper and config.runs_per_gpu > 1,
        }
        wanted |= {"dry_run": config.dry_run, "fetch": config.fetch}
        if name := next((name for name, is_set in wanted.items() if is_set), None):
            raise UserError(f"Only seqdraw's own sweeper serves {name}. Add -m, and use hydra/sweeper=grids.")
    if sweeper not in (None, "grids", "basic") and config.objective is None and not config.dataset.val_fraction:
        raise UserError(
            "A search needs validation images, so that it never tunes on the test set. Use dataset.val_fraction=0.1."
        )
    start = Path(hydra.runtime.cwd)
    return assembly.with_paths_from(config, start) if hydra.job.chdir else config
