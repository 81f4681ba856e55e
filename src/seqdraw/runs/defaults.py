"""The default of each argument of the classes and functions that a run's settings name."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from seqdraw.config.instantiate import looked_up, parameters_of
from seqdraw.config.schema import flattened
from seqdraw.runs.source_defaults import defaults_in_source

# By group, the arguments that seqdraw supplies, which are therefore no settings.
_SUPPLIED = {
    "augment": ("features", "num_classes"),
    "loss": ("num_classes", "class_counts", "num_samples", "embedding_size"),
    "model": ("outputs", "num_classes", "image_size"),
    "noise": ("labels", "superclasses", "num_classes", "places", "seed", "rate"),
    "optimizer": ("fused", "num_samples"),
    "sampler": ("seed",),
    "schedule": ("total_steps", "total_iters", "T_max"),
    "task": ("config",),
}


def is_built_in(target: object) -> bool:
    return str(target).startswith("seqdraw.")


def signature_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the defaults of all the classes, which it imports."""
    defaults: dict[str, Any] = {}
    for place, target in _targets(settings):
        try:
            parameters = parameters_of(looked_up(target)).values()
        except Exception:  # Building it says what is wrong.
            continue
        defaults |= _as_settings(place, {one.name: one.default for one in parameters})
    return defaults


def built_in_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the defaults of seqdraw's own classes. It reads their source, so that a report imports none of them."""
    defaults: dict[str, Any] = {}
    for place, target in _targets(settings):
        if is_built_in(target):
            defaults |= _of_built_in(place, target)
    return defaults


@cache
def _of_built_in(place: str, target: str) -> dict[str, Any]:
    return _as_settings(place, defaults_in_source(target))


def _targets(settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields each class with the dotted key that its arguments are under."""
    for key, target in settings.items():
        if key.endswith("._target_"):
            yield key.removesuffix("._target_"), str(target)
    if settings.get("noise.kind", "none") != "none" and "noise._target_" not in settings:
        yield "noise", f"seqdraw.data.noise.{settings['noise.kind']}"


def _as_settings(place: str, arguments: dict[str, Any]) -> dict[str, Any]:
    defaults: dict[str, Any] = {"average": False} if place == "sampler" else {}  # The task reads it for any sampler.
    for name in arguments.keys() - set(_SUPPLIED.get(place.partition(".")[0], ())):
        # A default that no record can hold, such as a function, is part of the code. A required argument has none.
        with suppress(TypeError, ValueError):
            defaults[name] = json.loads(json.dumps(arguments[name], allow_nan=False))
    return flattened({place: defaults})
