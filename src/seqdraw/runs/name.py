"""The settings that decide a run's result, and the name that a new run's folder gets from them."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from seqdraw.config.parsing import shared_defaults
from seqdraw.config.schema import Config, as_tree, flattened
from seqdraw.data.images import ImageData, fingerprint_of
from seqdraw.data.splits import Splits
from seqdraw.errors import UserError
from seqdraw.files import is_weights_file
from seqdraw.runs.defaults import built_in_defaults, is_built_in, signature_defaults

Settings = dict[str, Any]  # by dotted key

# Paths, hardware, tracking, and facts that follow from other settings.
NOT_DECISIVE = (
    *("data_dir", "out_dir", "cache_dir", "rerun", "reuse", "dry_run", "fetch"),
    *("protocol", "objective", "wandb", "metrics"),
    *("trainer.device", "trainer.precision", "trainer.compile", "trainer.graph", "trainer.workers"),
    *("trainer.checkpoint_minutes", "trainer.plots", "runs_per_gpu", "schedule.name"),
    *("dataset.num_classes", "dataset.has_superclasses", "dataset.tasks", "dataset.skip_broken"),
    *("model.imagenet_weights", "loss.backend", "trainer.curve_points"),
)
# It only chooses the split, which the name of the data covers.
_IN_NAME_OF_DATA = "dataset.unseen_classes"
# Their arguments only say where things are, and the name of the data covers what they find.
_READERS_OF_OWN_IMAGES = ("seqdraw.data.readers.read_folder", "seqdraw.data.readers.read_table")
# What a run's folder spells out before its hash: the word in front of each value, and the value to leave out.
_IN_READABLE_NAME: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(("dataset.name", "model.name", "loss.name", "sampler.name", "sampler.init"), ("", None)),
    "algorithm.name": ("", None),
    "loss.k": ("k", 5),
    "loss.m": ("m", None),
    "noise.rate": ("noise", 0),
    "dataset.fraction": ("frac", 1),
}


def settings(config: Config) -> Settings:
    """Returns every decisive setting, with the defaults of seqdraw's own classes."""
    if reads_own_images(config):
        config = replace(config, dataset=replace(config.dataset, arguments={}))
    tree = as_tree(config)
    tree["tag"] = tree["tag"] or None
    # The name of the data covers what a list holds, so the list may move.
    lists = ["classes", "train"] if is_built_in(config.dataset._target_) else ["classes"]
    for key in lists:
        if tree["dataset"].get(key):
            tree["dataset"][key] = Path(str(tree["dataset"][key])).name
    if not config.noise.rate:
        tree["noise"] = {"kind": "none", "rate": 0, "validation": False}
    elif config.noise._target_ == f"seqdraw.data.noise.{config.noise.kind}":
        del tree["noise"]["_target_"]  # So that a table's rows differ only in the kind and the rate.
    # Of the metrics, only one that early stopping follows changes the training.
    tree["trainer"]["monitored"] = config.metrics.get((config.trainer.monitor or "").removeprefix("val_")) or {}
    return dict(sorted(with_defaults(_decisive(flattened(tree))).items()))


def with_defaults(named: Mapping[str, Any]) -> Settings:
    """Adds the settings that `named` lacks, as those of a run that was stored before they existed do."""
    return defaults_of(named) | dict(named)


def defaults_of(named: Mapping[str, Any]) -> Settings:
    """Returns the defaults of `config.yaml`, and of those of seqdraw's classes that these settings name."""
    defaults = _defaults_in_config() | _decisive(built_in_defaults(_with_decisive_arguments(named)))
    # A key whose value is a class with arguments has no value of its own.
    return {key: value for key, value in defaults.items() if f"{key}._target_" not in named}


def other_defaults(named: Mapping[str, Any]) -> Settings:
    """Returns the defaults that `defaults_of` lacks: those of a user's and a library's classes, which it imports."""
    known, found = defaults_of(named), _decisive(signature_defaults(_with_decisive_arguments(named)))
    return {key: found[key] for key in sorted(found) if key not in known}


def _with_decisive_arguments(named: Mapping[str, Any]) -> Settings:
    """Leaves out the reader of a user's own images."""
    return {key: value for key, value in named.items() if value not in _READERS_OF_OWN_IMAGES}


@cache
def _defaults_in_config() -> Settings:
    return _decisive(flattened(shared_defaults()))


def _decisive(flat: Settings) -> Settings:
    decisive = {
        key: value
        for key, value in flat.items()
        if key not in (*NOT_DECISIVE, _IN_NAME_OF_DATA) and key.partition(".")[0] not in NOT_DECISIVE
    }
    if "trainer.ema" in decisive and not decisive["trainer.ema"]:
        decisive["trainer.ema_warmup"] = False  # There is no average to warm up.
    return decisive


def reads_own_images(config: Config) -> bool:
    return config.dataset._target_ in _READERS_OF_OWN_IMAGES


def name_of_data(data: ImageData, splits: Splits) -> str:
    """Returns the images' fingerprint, with a digest of their roles unless those follow from the settings.

    Runs with one name may share a table, even if a setting such as `dataset.fraction` gives them other splits.
    """
    digest = splits.digest()
    roles = [] if digest == splits.usual_digest else [digest, *map(fingerprint_of, data.parts[2:])]
    return "-".join([data.fingerprint, *roles, *data.rendering_name])


def identity(config: Config, data_name: str) -> Settings:
    """Returns the settings as a run records them: with the data, and with any file named by its content."""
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


def run_name(named: Settings, *other_facts: object) -> str:
    """The hash only keeps folders apart. A stored run is found by what it recorded, whatever its hash."""
    digest = hashlib.sha256(json.dumps([named, *other_facts], sort_keys=True).encode()).hexdigest()
    return f"{readable_name(named)}-{digest[:10]}"


def readable_name(named: Settings) -> str:
    parts = [
        f"{word}{named[key]}" for key, (word, usual) in _IN_READABLE_NAME.items() if named.get(key, usual) != usual
    ]
    parts.append(f"seed{named['seed']}")
    if named["tag"]:
        parts.append(named["tag"][:32])
    return "-".join(re.sub(r"[^A-Za-z0-9.]+", "_", str(part)) for part in parts)
