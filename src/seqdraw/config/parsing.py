"""From plain values to a typed `Config`. Every key is read or refused."""

import copy
import difflib
import re
from collections.abc import Iterator
from dataclasses import fields, make_dataclass
from functools import cache
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from seqdraw.config.schema import Config, DatasetConfig, NoiseConfig
from seqdraw.errors import UserError
from seqdraw.paths import config_dir

# Groups with keys of their own, whose other keys are arguments of their `_target_`.
_PARTLY_TYPED = {"dataset": DatasetConfig, "noise": NoiseConfig}
_converted: dict[tuple[str, str], Any] = {}


def parse(tree: dict[str, Any]) -> Config:
    """`tree` has no interpolations left. A key that it lacks, as a stored run's may, is that of `config.yaml`."""
    tree = _with_defaults(tree)
    weights = tree["model"].get("weights")
    if not isinstance(weights, str | None):
        raise UserError(f"model.weights={weights} is not allowed. Use null, a timm tag or a file.")
    for group, schema in _PARTLY_TYPED.items():
        own = {field.name for field in fields(schema)} - {"arguments"}
        tree[group]["arguments"] = {key: tree[group].pop(key) for key in list(tree[group]) if key not in own}
    types = {field.name: field.type for field in fields(Config)}
    for key in tree.keys() - types.keys():
        raise unknown_key(key, tree)
    for key in sorted(types.keys() - tree.keys()):
        raise UserError(f"{key} has no value. Set {key}.")
    try:
        values = {key: tree[key] if kind is Any else _typed(key, kind, tree[key]) for key, kind in types.items()}
    except (ConfigAttributeError, ConfigKeyError) as error:
        raise unknown_key(str(error.full_key), tree) from None
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} has no value. Set {error.full_key}.") from None
    except OmegaConfBaseException as error:
        key = str(error.full_key).partition("[")[0]
        value = dict(dotted(tree)).get(key, "")
        raise UserError(f"{key}={value} does not fit: {str(error).splitlines()[0]}") from None
    config = Config(**copy.deepcopy(values))
    config.trainer.graph = config.trainer.graph.lower()
    return config


def _typed(key: str, kind: Any, value: Any) -> Any:
    """OmegaConf checks and converts it. That is slow, and the runs of a sweep share most of their values."""
    seen = (key, repr(value))
    if seen not in _converted:
        schema = OmegaConf.structured(make_dataclass("Config", [(key, kind)]))
        _converted[seen] = getattr(OmegaConf.to_object(OmegaConf.merge(schema, {key: literal(value)})), key)
    return _converted[seen]


def unknown_key(key: str, tree: dict[str, Any]) -> UserError:
    known = [name for name, _ in dotted(tree) if name != key and not name.startswith(f"{key}.")]
    close = difflib.get_close_matches(key, [*known, "experiment"], n=1, cutoff=0.8)
    fix = f"Did you mean {close[0]}?" if close else "`--cfg job` lists the keys."
    return UserError(f"There is no key {key}. {fix}")


def dotted(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every key at every depth, with its value."""
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield f"{prefix}{key}", value
            yield from dotted(value, f"{prefix}{key}.")


def literal(value: Any) -> Any:
    """Escaped, so that OmegaConf takes no text in it for an interpolation."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", lambda match: 2 * match[1] + "\\${", value) if isinstance(value, str) else value


def _with_defaults(tree: dict[str, Any]) -> dict[str, Any]:
    tree = dict(tree)
    for key, default in shared_defaults().items():
        if not isinstance(default, dict):
            tree.setdefault(key, default)
        elif isinstance(tree.get(key, {}), dict):
            tree[key] = default | tree.get(key, {})
        else:
            raise UserError(f"{key}={tree[key]} replaces a whole group of keys. Choose an option, or set one key.")
    for key in ("mean", "std"):
        # Empty until `runs.complete` has asked the pretrained weights, which needs torch.
        tree["dataset"][key] = tree["dataset"][key] or []
    # Like the other groups' options, a noise model may have a `name`.
    noise = tree["noise"]
    noise["kind"] = noise.pop("name", None) or noise.get("kind") or str(noise.get("_target_")).rpartition(".")[2]
    if noise["rate"] is None:
        noise |= {"rate": 0.0, "is_chosen": False}
    noise.setdefault("_target_", f"seqdraw.data.noise.{noise['kind']}")
    return tree


@cache
def shared_defaults() -> dict[str, Any]:
    """Returns the values that every run starts from. Callers must not change them."""
    shared: Any = OmegaConf.to_container(OmegaConf.load(config_dir() / "config.yaml"))
    keys = (
        "reuse",
        "objective",
        "runs_per_gpu",
        "dataset",
        "trainer",
        "wandb",
        "model",
        "optimizer",
        "noise",
        "metrics",
    )
    defaults: dict[str, Any] = {key: shared[key] for key in keys} | {"schedule": {}, "task": {}, "algorithm": {}}
    defaults["augment"] = OmegaConf.to_container(OmegaConf.load(config_dir() / "augment" / "paper.yaml"))
    return defaults
