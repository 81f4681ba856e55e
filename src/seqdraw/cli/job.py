"""The function that Hydra calls for each run, under any sweeper and launcher.

The engine is imported only once the config has been accepted: torch takes seconds, and a mistyped key should not.
"""

import gc
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from seqdraw.cli.console import log, start_logging, wants_tracebacks
from seqdraw.config.checks import check_values, may_validate
from seqdraw.config.composer import Composer, Tree, as_config, as_tree
from seqdraw.config.directions import refuse_opposite_direction
from seqdraw.config.overrides import forced, points, typed_axes
from seqdraw.config.schema import Config
from seqdraw.errors import UserError
from seqdraw.files import is_weights_file
from seqdraw.runs.source_code import package_sources

if TYPE_CHECKING:
    from seqdraw.runs.locating import Locator

NO_VALIDATION = (
    "A search needs validation images, so that it never tunes on the test set. Use dataset.val_fraction=0.1."
)


class RunFailed(Exception):
    """Has been reported. In a sweep it holds only a message, so as not to keep a failed run's tensors alive."""


@dataclass
class Job:
    replayed: Path | None = None  # the run's folder that `--config-path` names
    results: dict[Path, dict[str, Any]] = field(default_factory=dict)  # of this command's runs, for `seqdraw.api`
    is_alone: bool = False  # the only run of a sweep, in this process
    raises_bugs: bool = True  # or else a lone run raises RunFailed from them
    shows_tracebacks: bool = field(default_factory=wants_tracebacks)

    @cached_property
    def locator(self) -> "Locator":
        from seqdraw.runs.locating import Locator

        return Locator(self.replayed)

    def __call__(self, tree: DictConfig) -> float | None:
        """Returns the objective. Reports failure by raising: `sys.exit` would end the whole sweep."""
        start_logging()
        package_sources()  # Before an edit can make the files differ from what is imported.
        config = _config_of_job(as_tree(tree))

        from seqdraw.cli.outcomes import announce
        from seqdraw.engine import distributed
        from seqdraw.engine.checks import check_parts
        from seqdraw.engine.train import train
        from seqdraw.runs.completion import complete
        from seqdraw.runs.objective import objective_of

        config, devices = complete(config), distributed.place().world_size
        check_parts(config, devices)
        is_alone = devices == 1 and (self.is_alone or HydraConfig.get().mode == RunMode.RUN)
        try:
            if _searches_on_validation(config) and self.locator.run_of(config).splits.validation is None:
                raise UserError(NO_VALIDATION)  # A user's own data shows this only once it is read.
            run, result = train(config, self.locator)
            self.results[run.folder.path] = result
            announce(run, result)
            return objective_of(config, result)
        except Exception as error:
            is_bug = not isinstance(error, UserError | OSError)
            if is_alone and self.raises_bugs and (is_bug or self.shows_tracebacks):
                raise  # Python prints it, and a debugger stops where it was raised.
            message = f"{type(error).__name__}: {error}" if is_bug else str(error)
            log.error("%s", message, exc_info=is_bug or self.shows_tracebacks)
            if is_alone:
                raise RunFailed(message) from error
        finally:
            gc.collect()
        distributed.abort_if_joined()
        raise RunFailed(message)


def _sweeper() -> str | None:
    hydra = HydraConfig.get()
    return hydra.runtime.choices.get("hydra/sweeper") if hydra.mode == RunMode.MULTIRUN else None


def _searches_on_validation(config: Config) -> bool:
    return _sweeper() not in (None, "grids", "basic") and config.objective is None


def _config_of_job(tree: Tree) -> Config:
    hydra, sweeper = HydraConfig.get(), _sweeper()
    if sweeper == "grids":  # It has composed the run already, and these overrides are the outcome.
        config = as_config(tree)
    else:
        config = _composed_again(tree)
        _refuse_what_only_grids_serve(config, tree, sweeper)
    check_values(config)
    if sweeper:
        refuse_opposite_direction(config, hydra.sweeper.get("direction"))
    if _searches_on_validation(config) and not may_validate(config):
        raise UserError(NO_VALIDATION)
    return _with_paths_from(config, Path(hydra.runtime.cwd)) if hydra.job.chdir else config


def _composed_again(tree: Tree) -> Config:
    """Adds what Hydra cannot choose by itself, such as the protocol's file for this data set."""
    hydra = HydraConfig.get()
    (typed,) = points(typed_axes(hydra.overrides.task))
    composer = Composer(GlobalHydra.instance().config_loader(), hydra.job.config_name, hydra.overrides.hydra)
    composer.remember(typed, tree, hydra.runtime)
    applied, config = composer.compose(typed)
    lacking = typed.keys() - applied.keys()
    if lacking:
        _, config = composer.compose(forced(typed, lacking))
    return config


def _refuse_what_only_grids_serve(config: Config, tree: Tree, sweeper: str | None) -> None:
    wanted = {
        "an experiment's grids": "grids" in (tree.get("experiment") or ()),
        "runs_per_gpu": not sweeper and config.runs_per_gpu > 1,
        "dry_run": config.dry_run,
        "fetch": config.fetch,
    }
    for name in filter(wanted.get, wanted):
        raise UserError(f"Only seqdraw's own sweeper serves {name}. Add -m, and use hydra/sweeper=grids.")


def _with_paths_from(config: Config, start: Path) -> Config:
    """For a job that Hydra has moved to another folder: paths still begin where the command was typed."""

    def anchored(path: str) -> str:
        return str(start / Path(path).expanduser())

    def if_there(value: Any) -> Any:
        """A reader's path may also start at data_dir, which comes first."""
        is_path = value and isinstance(value, str) and Path(anchored(value)).exists()
        return anchored(value) if is_path and not (Path(anchored(config.data_dir)) / value).exists() else value

    folders: dict[str, Any] = {key: anchored(getattr(config, key)) for key in ("data_dir", "out_dir", "cache_dir")}
    arguments = {key: if_there(value) for key, value in config.dataset.arguments.items()}
    dataset = replace(config.dataset, arguments=arguments, classes=if_there(config.dataset.classes))
    noise, model = config.noise, config.model
    if "file" in noise.arguments and Path(anchored(str(noise.arguments["file"]))).is_file():
        noise = replace(noise, arguments=noise.arguments | {"file": anchored(str(noise.arguments["file"]))})
    if model.get("weights") and is_weights_file(model["weights"]):
        model = model | {"weights": anchored(model["weights"])}
    return replace(config, dataset=dataset, noise=noise, model=model, **folders)
