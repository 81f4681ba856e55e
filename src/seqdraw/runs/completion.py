"""Fills in what a composed config leaves open, and labels the run."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from seqdraw.config.schema import Config
from seqdraw.papers.recipes import locked_recipes
from seqdraw.runs.name import defaults_of, settings


def complete(config: Config) -> Config:
    """The config's `protocol` becomes `paper` only if it has a paper's settings."""
    dataset = config.dataset
    if not (dataset.mean and dataset.std):
        from seqdraw.models.backbones import input_statistics  # It imports torch.

        mean, std = input_statistics(str(config.model.get("name")), config.model.get("weights"))
        config = replace(config, dataset=replace(dataset, mean=dataset.mean or mean, std=dataset.std or std))
    return replace(config, protocol="paper") if follows_a_paper(settings(config)) else config


def follows_a_paper(actual: Mapping[str, Any], apart_from: Collection[str] = ()) -> bool:
    """Whether a run has a paper's settings, apart from what its tables vary, and the default of any other."""
    defaults = defaults_of(actual)
    known = {**defaults, **actual}
    for allowed, free in locked_recipes(known, apart_from):
        usual = {key: [value] for key, value in defaults.items()} | allowed
        keys = (allowed.keys() | actual.keys()) - free
        if all(key in known and known[key] in usual.get(key, []) for key in keys):
            return True
    return False
