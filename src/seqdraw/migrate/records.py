"""Upgrades `run.json` and `config.yaml` of format 1, which left out what their release implied."""

import copy
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from seqdraw.config.schema import DatasetConfig, flattened
from seqdraw.errors import UserError
from seqdraw.files import read_text

Record = dict[str, Any]

# Format 1 left a setting out while it had this value. The table is closed: format 2 records every setting.
_LEFT_OUT: dict[str, Any] = {
    "augment.name": "paper",
    "augment.crop_and_flip": True,
    "augment.image": None,
    "augment.batch": None,
    "augment.inputs": None,
    "model.frozen": False,
    "model.head_width": 0,
    "model.head_depth": 1,
    "model.head_components": 0,
    "model.head_unit_length": False,
    "noise.validation": False,
    "schedule._target_": "seqdraw.schedules.stepped",
    "trainer.patience": None,
    "trainer.monitor": None,
    "trainer.ema": None,
    "trainer.ema_warmup": False,
}
_TASKS = {
    "classification": "seqdraw.tasks.classification.Classification",
    "retrieval": "seqdraw.tasks.retrieval.Retrieval",
}
_OWN_IMAGES = ("seqdraw.data.readers.read_folder", "seqdraw.data.readers.read_table")


def upgraded_record(record: Record, folder: Path | None = None) -> Record:
    """Returns a `run.json` in format 2. A packed run has no `folder`."""
    if record["format"] > 1:
        return record
    data = dict(record["provenance"]["data"])
    settings = record["settings"] | (_only_in_config(record, folder) if folder else {})
    settings |= _implied(settings)
    settings["data"] = settings["data"].removesuffix(f"-{data.get('checksum')}")
    if is_from_version_0_1(record):
        # These counted the data set, where later versions count the run's own images.
        data = {key: value for key, value in data.items() if key not in ("train", "test")}
    provenance = record["provenance"] | {"data": data}
    return record | {"format": 2, "settings": settings, "defaults": {}, "provenance": provenance}


def upgraded_config(tree: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Returns the `config.yaml` of `folder` with the keys that it implied. Upgrading it twice changes nothing more."""
    with suppress(OSError, ValueError, LookupError, TypeError):  # Whoever opens a damaged record reports it.
        if json.loads(read_text(folder / "run.json"))["format"] > 1:
            return tree
    tree = copy.deepcopy(tree)
    tree.pop("paper", None)
    for key, value in _implied(flattened(tree)).items():
        group, name = key.split(".")
        tree.setdefault(group, {})[name] = value
    return tree


def is_from_version_0_1(record: Record) -> bool:
    return record["provenance"]["stretches"][0].get("versions", {}).get("seqdraw") == "0.1.0"


def _implied(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the values to add to these flat settings, or to put in their place."""
    implied = {
        key: value
        for key, value in _LEFT_OUT.items()
        if settings.get(key) is None and f"{key}._target_" not in settings
    }
    is_our_ppo = settings.get("sampler._target_") == "seqdraw.samplers.ASRSampler" and (
        settings.get("sampler.learner", "ppo") == "ppo"
    )
    if is_our_ppo and "sampler.ppo" not in settings:
        implied["sampler.ppo"] = "replay"
    task = _TASKS.get(settings.get("task.name", ""))
    if task and settings.get("task._target_") in (None, f"{task}Builder"):
        implied["task._target_"] = task
    return implied


def _only_in_config(record: Record, folder: Path) -> dict[str, Any]:
    """Returns the decisive settings that only `config.yaml` has: a user's task, and some arguments in version 0.1."""
    with suppress(OSError, UserError, yaml.YAMLError, LookupError, TypeError, AttributeError):
        text = read_text(folder / "config.yaml")
        has_our_task = any(f"_target_: {task}\n" in text for task in _TASKS.values())
        if has_our_task and not is_from_version_0_1(record):
            return {}  # Parsing is the slow part.
        tree = yaml.safe_load(text)
        found = {"task": {"_target_": tree["task"].get("_target_")}}
        if is_from_version_0_1(record):
            found["loss"] = {key: value for key, value in tree["loss"].items() if key != "backend"}
            found["sampler"] = tree["sampler"]
            if tree["dataset"]["_target_"] not in _OWN_IMAGES:
                shared = {field.name for field in fields(DatasetConfig)}
                found["dataset"] = {key: value for key, value in tree["dataset"].items() if key not in shared}
        return flattened(found)
    return {}
