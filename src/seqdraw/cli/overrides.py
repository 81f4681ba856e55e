"""Turns typed overrides and an experiment's grids into the overrides of single runs."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from seqdraw.errors import UserError

# One run's overrides: a key, with any + or ~, and its value in Hydra's syntax.
Point = dict[str, str]
# Each key's values.
Axes = dict[str, list[str]]
_TEXT_KEYS = ("data_dir", "out_dir", "cache_dir", "tag", "model.weights", "wandb.group", "wandb.project")


def parse(argument: str) -> Override:
    try:
        return OverridesParser.create().parse_override(argument)
    except HydraException:
        raise UserError(f"Cannot read {argument!r}. Write key=value, and quote odd values: \"key='a b'\".") from None


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def typed_axes(arguments: Iterable[str], sweep: bool) -> Axes:
    axes: Axes = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if key in _TEXT_KEYS and equals and _is_plain_text(argument, text, sweep):
            argument = f"{key}={quoted(text)}"
        override = parse(argument)
        key = override.get_key_element().replace("+experiment", "experiment")
        if not override.is_sweep_override():
            values = [override.get_value_element_as_str()]
        elif not sweep:
            raise UserError(f"{argument} lists several values. Add -m to sweep over them.")
        elif not override.is_discrete_sweep():
            raise UserError(f"{argument} is not a list of values. Use a,b,c or range(start,stop,step).")
        else:
            values = [_rounded(value) for value in override.sweep_string_iterator()]
        # `noise=symmetric noise=0.5` names a kind and a rate, so the second must not replace the first.
        axes["noise.rate" if key == "noise" and all(map(_is_number, values)) else key] = values
    return axes


def _is_plain_text(argument: str, text: str, sweep: bool) -> bool:
    """Paths and tags may hold anything, while Hydra's grammar refuses accents and reads 007 as 7."""
    try:
        override = parse(argument)
    except UserError:
        return True
    return not (text == "null" or text[:1] in ("'", '"') or (sweep and override.is_sweep_override()))


def listed_axes(grid: Mapping[str, Any]) -> Axes:
    """Axes from YAML, where a list is a sweep."""
    return {key: [*map(str, values if isinstance(values, list) else [values])] for key, values in grid.items()}


def points(axes: Axes) -> list[Point]:
    return [_with_noise_rate(dict(zip(axes, values, strict=True))) for values in product(*axes.values())]


def _with_noise_rate(point: Point) -> Point:
    """Hydra refuses a number as a group's option, so `noise=0.5` becomes `noise.rate=0.5`."""
    if point.get("noise") == "none":
        point["noise.rate"] = "0"
    elif _is_number(point.get("noise", "")):
        point.setdefault("noise.rate", point.pop("noise"))
    return point


def as_arguments(point: Point) -> list[str]:
    return [key if key.startswith("~") else f"{key}={value}" for key, value in point.items()]


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _rounded(text: str) -> str:
    """Hydra's ranges give 0.7000000000000001."""
    return (
        repr(float(f"{float(text):.12g}")) if "." in text and _is_number(text) and math.isfinite(float(text)) else text
    )
