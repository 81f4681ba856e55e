"""From plain values to a typed `Config`. Every key is read or refused."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from seqdraw.engine.schema import Config, DatasetConfig
from seqdraw.errors import UserError
from seqdraw.models.backbones import input_statistics
from seqdraw.settings import IMPLIED_BY_OLDER_RUNS, config_dir

_DATASET_KEYS = {field.name for field in fields(DatasetConfig)} - {"arguments"}


def parse(tree: dict[str, Any]) -> Config:
    """`tree` has no interpolations left. It may be a stored run's, which lacks the keys that came later."""
    tree = _with_later_keys(tree)
    dataset, model = tree["dataset"], tree["model"]
    if model["frozen"] and not model.get("weights"):
        model["weights"] = model.get("imagenet_weights")
    if not isinstance(weights := model.get("weights"), str | None):
        raise UserError(f"model.weights={weights} is not allowed. Use null, a timm tag or a file.")
    if dataset["mean"] is None or dataset["std"] is None:
        for key, values in zip(("mean", "std"), input_statistics(str(model.get("name")), weights), strict=True):
            dataset[key] = values if dataset[key] is None else dataset[key]
    dataset["arguments"] = {key: dataset.pop(key) for key in list(dataset) if key not in _DATASET_KEYS}
    try:
        config: Any = OmegaConf.to_object(OmegaConf.merge(_schema(), literal(tree)))
    except (ConfigAttributeError, ConfigKeyError) as error:
        raise unknown_key(str(error.full_key), tree) from None
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} has no value. Set {error.full_key}.") from None
    except OmegaConfBaseException as error:
        key = str(error.full_key).partition("[")[0]
        value = dict(dotted(tree)).get(key, "")
        raise UserError(f"{key}={value} does not fit: {str(error).splitlines()[0]}") from None
    config.trainer.graph = config.trainer.graph.lower()
    return config


def unknown_key(key: str, tree: dict[str, Any]) -> UserError:
    known = [name for name, _ in dotted(tree) if name != key and not name.startswith(f"{key}.")]
    close = difflib.get_close_matches(key, [*known, "experiment"], n=1, cutoff=0.8)
    fix = f"Did you mean {close[0]}?" if close else "`--cfg job` lists the keys."
    return UserError(f"There is no key {key}. {fix}")


def dotted(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every key at every depth, with its value."""
    for key, value in tree.items() if isinstance(tree, dict) else ():
        yield f"{prefix}{key}", value
        yield from dotted(value, f"{prefix}{key}.")


def literal(value: Any) -> Any:
    """Escaped, so that OmegaConf takes no text in it for an interpolation."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", lambda match: 2 * match[1] + "\\${", value) if isinstance(value, str) else value


def _with_later_keys(tree: dict[str, Any]) -> dict[str, Any]:
    # `paper` marked the papers' recipes before those were locked. Stored configs and users' recipes may have it.
    tree = {key: value for key, value in tree.items() if key != "paper"}
    for key, default in _defaults().items():
        if isinstance(default, dict) and not isinstance(tree.get(key, {}), dict):
            raise UserError(f"{key}={tree[key]} replaces a whole group of keys. Choose an option, or set one key.")
        tree[key] = default | tree.get(key, {}) if isinstance(default, dict) else tree.get(key, default)
    if "_target_" not in tree["task"] and (name := tree["task"].get("name")) in _task_targets():
        tree["task"]["_target_"] = _task_targets()[name]
    return tree


@cache
def _defaults() -> dict[str, Any]:
    shared: Any = OmegaConf.to_container(OmegaConf.load(config_dir() / "config.yaml"))
    defaults = {key: shared[key] for key in ("objective", "runs_per_gpu", "dataset", "trainer", "wandb", "model")}
    defaults["task"] = {}
    defaults["dataset"].pop("protocols")
    for group in ("augment", "schedule"):
        implied = (key.split(".") for key in IMPLIED_BY_OLDER_RUNS if key.startswith(f"{group}."))
        defaults[group] = {name: IMPLIED_BY_OLDER_RUNS[f"{group}.{name}"] for _, name in implied}
    return defaults


@cache
def _task_targets() -> dict[str, str]:
    tasks = (OmegaConf.load(path).task for path in (config_dir() / "task").glob("*.yaml"))
    return {task.name: task._target_ for task in tasks}


@cache
def _schema() -> DictConfig:
    return OmegaConf.structured(Config)
