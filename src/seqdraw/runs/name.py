"""What decides a run's result, and the folder name that follows from it."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqdraw.config.schema import Config, as_tree, flattened
from seqdraw.data.images import ImageData, fingerprint_of
from seqdraw.data.splits import Splits
from seqdraw.errors import UserError
from seqdraw.files import is_weights_file
from seqdraw.legacy import settings as legacy

# Paths, hardware, tracking, and facts that follow from other settings.
NOT_DECISIVE = (
    *("data_dir", "out_dir", "cache_dir", "rerun", "dry_run", "fetch", "protocol", "objective", "wandb", "metrics"),
    *("trainer.device", "trainer.precision", "trainer.compile", "trainer.graph", "trainer.workers"),
    *("trainer.checkpoint_minutes", "trainer.plots", "runs_per_gpu", "schedule.name"),
    *("dataset.num_classes", "dataset.has_superclasses", "dataset.tasks", "dataset.skip_broken"),
    *("model.imagenet_weights", "loss.backend", "trainer.curve_points"),
)
# A name leaves a setting out while it has this value.
UNNAMED_VALUES = legacy.IMPLIED_BY_OLDER_RUNS
# What a run's folder spells out before its hash: the word in front of each value, and the value to leave out.
_IN_READABLE_NAME: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(("dataset.name", "model.name", "loss.name", "sampler.name", "sampler.init"), ("", None)),
    "algorithm.name": ("", None),
    "loss.k": ("k", 5),
    "loss.m": ("m", None),
    "noise.rate": ("noise", 0),
    "dataset.fraction": ("frac", 1),
}


def settings(config: Config) -> dict[str, Any]:
    """The decisive settings by dotted key."""
    if legacy.is_shipped("dataset", config.dataset._target_):
        # These readers' arguments only say where things are, and the name of the data covers what they find.
        config = replace(config, dataset=replace(config.dataset, arguments={}))
    tree = as_tree(config)
    tree["tag"] = tree["tag"] or None
    del tree["dataset"]["unseen_classes"]  # The name of the data covers the split too.
    if not config.noise.rate:
        tree["noise"] = {"kind": "none", "rate": 0}
    elif config.noise._target_ == f"seqdraw.data.noise.{config.noise.kind}":
        del tree["noise"]["_target_"]
    if legacy.is_shipped("task", config.task.get("_target_")):
        del tree["task"]["_target_"]  # `task.name` says which of ours it is.
    tree["trainer"]["ema_warmup"] = bool(config.trainer.ema and config.trainer.ema_warmup)
    # Of the metrics, only one that early stopping follows changes the training.
    tree["trainer"]["monitored"] = config.metrics.get((config.trainer.monitor or "").removeprefix("val_")) or {}
    flat = flattened(tree)
    implied = legacy.implied_for(flat)
    return {
        key: value
        for key, value in sorted(flat.items())
        if key not in NOT_DECISIVE and key.partition(".")[0] not in NOT_DECISIVE and (key, value) not in implied.items()
    }


def unnamed_values(named: Mapping[str, Any]) -> dict[str, Any]:
    """`UNNAMED_VALUES`, and those that hold only for this run's loss or sampler."""
    return UNNAMED_VALUES | legacy.implied_by_class(named)


def defaults_of(named: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the default of each setting, for the classes that these settings name."""
    return unnamed_values(named)


def spelled_out(config: Config) -> Config:
    """With the usual value of each key that its files leave out."""
    return legacy.upgraded(config)


def spell_out_stored(runs: list[dict[str, Any]]) -> None:
    """Adds to stored runs' settings the values that their names leave out."""
    legacy.fill_in_stored(runs)


def own_task_in(folder: Path) -> dict[str, str]:
    """The setting that names a user's task, which an older run's record lacks. Empty for one of ours."""
    return legacy.own_task_in(folder)


def name_of_data(data: ImageData, splits: Splits) -> str:
    """The images' fingerprint, and their roles too unless those follow from it and the settings."""
    digest = splits.digest()
    if digest == splits.usual_digest:
        return data.fingerprint
    return "-".join([data.fingerprint, digest, *map(fingerprint_of, data.parts[2:])])


def identity(config: Config, data_name: str) -> dict[str, Any]:
    """The settings, with the data and any file named by their content."""
    named = settings(config) | {"data": data_name}
    weights = named.get("model.weights")
    if weights and is_weights_file(weights):
        named["model.weights"] = _content_of(Path(weights).expanduser(), "weights file", "model.weights")
    if "noise.file" in named:
        named["noise.file"] = _content_of(config.noise_file, "noise file", "noise.file")
    return named


def _content_of(path: Path, kind: str, key: str) -> str:
    if not path.is_file():
        raise UserError(f"There is no {kind} {path.absolute()}. Correct {key}.")
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def run_name(named: dict[str, Any]) -> str:
    return f"{readable_name(named)}-{hashlib.sha256(json.dumps(named, sort_keys=True).encode()).hexdigest()[:10]}"


def readable_name(named: dict[str, Any]) -> str:
    parts = [
        f"{word}{named[key]}" for key, (word, usual) in _IN_READABLE_NAME.items() if named.get(key, usual) != usual
    ]
    parts.append(f"seed{named['seed']}")
    if named["tag"]:
        parts.append(named["tag"][:32])
    return "-".join(re.sub(r"[^A-Za-z0-9.]+", "_", str(part)) for part in parts)
