"""The number that a job returns to a sweeper."""

import math
from collections.abc import Mapping
from typing import Any

from seqdraw.errors import UserError


def first_validation_metric(metrics: Mapping[str, Any]) -> str:
    """Its name, or nothing if the run holds no images out."""
    return next((name for name in metrics if name.startswith("val_")), "")


def objective_of(name: str | None, metrics: Mapping[str, Any]) -> float | None:
    """With no name and no validation split there is none: a search must never fall back on the test set."""
    if name is None:
        return metrics.get(first_validation_metric(metrics))
    if name not in metrics:
        raise UserError(f"objective={name} is not a metric of this run. Use one of: {', '.join(metrics)}.")
    return metrics[name]


def objective_of_result(name: str | None, result: Mapping[str, Any]) -> float | None:
    """A run that diverged gets the worst value, so that a search moves on."""
    if result["status"] != "finished":
        return math.inf if name == "train_loss" else 0.0
    return objective_of(name, result["metrics"] | {"train_loss": result["train_loss"]})
