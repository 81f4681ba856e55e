"""Whether more of a metric is better."""

from collections.abc import Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf


def lower_is_better(name: str | None, metrics: Mapping[str, Any]) -> bool:
    """`metrics` is the config's group of that name. The tasks' own accuracies and recalls are not in it."""
    if name in ("train_loss", "wrong_labels_fitted"):
        return True
    entry = metrics.get((name or "").removeprefix("val_")) or {}
    return not entry.get("higher_is_better", True)


def _direction(_root_: DictConfig) -> str:
    return "minimize" if lower_is_better(_root_.objective, _root_.metrics) else "maximize"


# For a sweeper's `direction`.
OmegaConf.register_new_resolver("objective_direction", _direction, replace=True)
