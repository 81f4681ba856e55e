"""What decides a run's result, and the folder name that follows from it."""

import hashlib
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqdraw.engine.schema import Config, as_tree
from seqdraw.errors import UserError
from seqdraw.models.weights import is_weights_file
from seqdraw.settings import IMPLIED_BY_OLDER_RUNS, SPELLED_IN_NAMES

# Paths, hardware, tracking, and facts that follow from other settings.
NOT_DECISIVE = (
    *("data_dir", "out_dir", "cache_dir", "rerun", "dry_run", "fetch", "protocol", "objective", "wandb"),
    *("trainer.device", "trainer.precision", "trainer.compile", "trainer.graph", "trainer.workers"),
    *("trainer.checkpoint_minutes", "trainer.plots", "runs_per_gpu", "task._target_", "schedule.name"),
    *("dataset.num_classes", "dataset.has_superclasses", "dataset.tasks", "dataset.skip_broken"),
    *("model.imagenet_weights", "loss.backend"),
)


def settings(config: Config) -> dict[str, Any]:
    """The decisive settings by dotted key, spelled one way."""
    if config.dataset._target_.startswith("seqdraw."):
        # Our readers' arguments only say where things are, and the data's fingerprint covers what they find.
        config = replace(config, dataset=replace(config.dataset, arguments={}))
    flat = _flattened(as_tree(config))
    if not flat["noise.rate"]:
        flat["noise.kind"] = "none"
    flat["tag"] = flat["tag"] or None
    return {
        key: value
        for key, value in sorted(flat.items())
        if key not in NOT_DECISIVE
        and key.partition(".")[0] not in NOT_DECISIVE
        and (key, value) not in IMPLIED_BY_OLDER_RUNS.items()
    }


def identity(config: Config, data_fingerprint: str) -> dict[str, Any]:
    """The settings, with the data and a weights file named by their content."""
    named = settings(config) | {"data": data_fingerprint}
    weights = named.get("model.weights")
    if weights and is_weights_file(weights):
        path = Path(weights).expanduser()
        if not path.is_file():
            raise UserError(f"There is no weights file {path.absolute()}. Correct model.weights.")
        with path.open("rb") as file:
            named["model.weights"] = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
    return named


def run_name(named: dict[str, Any]) -> str:
    return f"{readable_name(named)}-{hashlib.sha256(json.dumps(named, sort_keys=True).encode()).hexdigest()[:10]}"


def readable_name(named: dict[str, Any]) -> str:
    parts = [f"{word}{named[key]}" for key, (word, usual) in SPELLED_IN_NAMES.items() if named.get(key, usual) != usual]
    parts += [f"seed{named['seed']}", *([named["tag"][:32]] if named["tag"] else [])]
    return "-".join(re.sub(r"[^A-Za-z0-9.]+", "_", str(part)) for part in parts)


def _flattened(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: _plain(value)}
    return flat


def _plain(value: Any) -> Any:
    """1.0 is 1, and 0.7000000000000001 is 0.7."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        value = float(f"{value:.12g}")
        return int(value) if value.is_integer() else value
    return value
