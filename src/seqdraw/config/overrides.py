"""Turns typed overrides and an experiment's grids into the overrides of single runs."""

import json
import math
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import islice, product
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep
from hydra.errors import HydraException

from seqdraw.config.python_values import is_under_agent, respelled
from seqdraw.config.python_values import quoted as quoted
from seqdraw.errors import UserError

# One run's overrides: a key, with any + or ~, and its value in Hydra's syntax.
Point = dict[str, str]
# Each key's values.
Axes = dict[str, list[str]]
# Text, even if it looks like a number.
_TEXT_KEYS = (
    *("data_dir", "out_dir", "cache_dir", "tag", "model.weights", "noise.file", "dataset.classes"),
    *("wandb.group", "wandb.project", "wandb.name", "wandb.entity"),
)
_TEXT_OR_LIST_KEYS = ("dataset.file", "dataset.images", "dataset.train", "dataset.val", "dataset.test")
MOST_RUNS = 10_000


@lru_cache(4096)
def parse(argument: str) -> Override:
    try:
        return OverridesParser.create().parse_override(argument)
    except HydraException:
        raise UserError(f"Cannot read {argument!r}. Write key=value, and quote odd values: \"key='a b'\".") from None


def for_hydra(argument: str, sweep: bool) -> str:
    """A typed override, written so that Hydra reads it as it was meant."""
    key, equals, text = argument.partition("=")
    name = key.lstrip("+") if is_under_agent() else key  # The agent may put + or ++ before every key.
    is_text = name in _TEXT_KEYS or (name in _TEXT_OR_LIST_KEYS and not text.startswith("["))
    text = respelled(name, text, (is_text and name != "model.weights") or name.endswith("_column"))
    argument = f"{key}{equals}{text}"
    if equals and _needs_quotes(argument, text, sweep, is_text):
        return f"{key}={quoted(text)}"
    override = parse(argument)
    if override.is_sweep_override() and not sweep:
        raise UserError(f"{argument} lists several values. Add -m to sweep over them.")
    if name == "noise":  # Hydra refuses a number as a group's option.
        values = _values(override) if override.is_discrete_sweep() or not override.is_sweep_override() else ["0"]
        if all(map(_is_number, values)):
            return f"noise.rate={text}"
    return argument.removeprefix("+") if key == "+experiment" else argument


def typed_axes(arguments: Iterable[str], sweep: bool = True) -> Axes:
    overrides = (parse(for_hydra(argument, sweep)) for argument in arguments)
    return {override.get_key_element().removeprefix("++"): _values(override) for override in overrides}


def forced(point: Point, keys: Collection[str]) -> Point:
    """With `keys` written so that Hydra adds them where the config lacks them."""
    return {f"++{key}" if key in keys else key: text for key, text in point.items()}


def _values(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if not override.is_discrete_sweep():
        raise UserError(
            f"{override.input_line} is not a list of values. Use a,b,c or range(start,stop,step), or another sweeper."
        )
    values = override.value()
    if isinstance(values, RangeSweep):  # Hydra would list the whole range to shuffle it.
        check_size(len(list(islice(values.range(), MOST_RUNS + 1))), {override.key_or_group: []})
    return [_rounded(value) for value in islice(override.sweep_string_iterator(), MOST_RUNS + 1)]


def _needs_quotes(argument: str, text: str, sweep: bool, is_text: bool) -> bool:
    """Paths, tags and headings may hold anything, while Hydra's grammar refuses accents and reads 007 as 7."""
    try:
        override = parse(argument)
    except UserError:
        return is_text or argument.startswith("dataset.") or is_under_agent()
    if is_under_agent() and override.is_sweep_override() and not sweep:  # An agent's commas are part of its one value.
        return True
    return is_text and not (text == "null" or text[:1] in ("'", '"') or (sweep and override.is_sweep_override()))


def listed_axes(grid: Mapping[str, Any]) -> Axes:
    """Axes from YAML, where a list is a sweep."""
    return {
        key: [*map(as_override_text, values if isinstance(values, list) else [values])] for key, values in grid.items()
    }


def as_override_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def check_size(runs: int, axes: Axes) -> None:
    if runs > MOST_RUNS:
        longest = max(axes, key=lambda key: len(axes[key]))
        raise UserError(f"The sweep has more than {MOST_RUNS:,} runs, which is the limit. Give {longest} fewer values.")


def points(axes: Axes) -> list[Point]:
    check_size(math.prod(map(len, axes.values())), axes)
    return [_with_noise_rate(dict(zip(axes, values, strict=True))) for values in product(*axes.values())]


def _with_noise_rate(point: Point) -> Point:
    """For grids, and for sweeps that mix names and numbers, such as `noise=none,0.5`."""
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
