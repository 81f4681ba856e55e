"""The number that a job returns to a sweeper, and the one that early stopping follows."""

import math
from collections.abc import Mapping
from typing import Any

from seqdraw.config.directions import lower_is_better
from seqdraw.config.schema import Config
from seqdraw.errors import UserError


def chosen_metric(key: str, name: str | None, metrics: Mapping[str, Any]) -> str | None:
    """`name`, or else the first validation metric. With neither there is none: nothing falls back on the test set."""
    if name is None:
        return next((metric for metric in metrics if metric.startswith("val_")), None)
    if name not in metrics:
        raise UserError(f"{key}={name} is not a metric of this run. Use one of: {', '.join(metrics)}.")
    return name


def objective_of(config: Config, result: Mapping[str, Any]) -> float | None:
    """A run that diverged gets the worst value, so that a search moves on."""
    if result["status"] != "finished":
        if lower_is_better(config.objective, config.metrics):
            return math.inf
        # A user's own metric may be negative, where accuracies and recalls are not.
        own = config.metrics.get((config.objective or "").removeprefix("val_"))
        return -math.inf if own and not own["_target_"].startswith("seqdraw.") else 0.0
    metrics = result["metrics"] | {"train_loss": result["train_loss"]}
    return metrics.get(chosen_metric("objective", config.objective, metrics))
