"""Completes the `model.json` of a run of version 0.1. That of 63f9ee9 lacks a key, and 9302e3d wrote none."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from torch import Tensor

from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData
from seqdraw.errors import UserError
from seqdraw.migrate.readings import first_release_class_names
from seqdraw.runs.description import describe_model

log = logging.getLogger(__name__)
# Returns the run's data and whether it is as the run read it.
DataReader = Callable[[], tuple[ImageData, bool]]


def upgraded_description(
    stored: dict[str, Any] | None, config: Config, weights: dict[str, Tensor], read: DataReader
) -> dict[str, Any]:
    if stored is None:
        return _described_afresh(config, weights, read)
    if "arguments" in stored:
        return stored
    return stored | {"arguments": describe_model(config, None, stored["outputs"], stored["kind"])["arguments"]}


def _described_afresh(config: Config, weights: dict[str, Tensor], read: DataReader) -> dict[str, Any]:
    """The last layer says how many outputs the network has, and the data says the rest."""
    outputs = len([*weights.values()][-1])
    kind = "embedding" if "dimensions" in config.task else "logits"
    try:
        data, is_same = read()
    except UserError as error:
        log.warning("This run stores no class names, so classes go by number. Its data would name them: %s", error)
        return describe_model(config, None, outputs, kind)
    if is_same:
        return describe_model(config, data, outputs, kind)
    names = None
    with suppress(UserError):
        names = first_release_class_names(config, data)
    if names and kind == "logits" and not config.dataset.max_classes and len(names) != outputs:
        log.warning("The data now has %d classes, and the run %d, so classes go by number.", len(names), outputs)
        names = None
    log.warning("This run stores no class names, and its data has changed. Check that no class was renamed.")
    return describe_model(config, replace(data, class_names=names), outputs, kind)
