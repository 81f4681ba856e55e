"""YAML that people write, as checked dataclasses. Nothing in it is run or interpolated."""

import re
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from seqdraw.errors import UserError
from seqdraw.files import read_text

_WORDS = {str: "text", bool: "true or false", int: "a whole number", float: "a number", dict: "keys with values"}


def read_yaml(path: Path) -> tuple[dict[str, Any], bool]:
    """Its content, and whether Hydra puts that at the top of the config."""
    text = read_text(path)
    return parsed_yaml(text, str(path)), bool(re.search(r"^\s*#\s*@package\s+_global_\s*$", text, re.MULTILINE))


@cache
def parsed_yaml(text: str, source: str) -> dict[str, Any]:
    """Shared between callers, who must not change it. A parent's file is read once for each heir."""
    try:
        content = OmegaConf.to_container(OmegaConf.create(text), resolve=False)
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise UserError(f"{source} is not valid YAML: {' '.join(str(error).split())}. Correct it.") from None
    return built(dict, content, source)


def built(kind: Any, value: Any, source: str, key: str = "") -> Any:
    """`value` as a `kind`. One item stands for a list of one, and a number for its text."""
    if get_origin(kind) is list:
        items = value if isinstance(value, list) else [value]
        if not items:
            raise UserError(f"{source}: {key} is empty. Fill it or remove it.")
        return [built(get_args(kind)[0], item, source, key) for item in items]
    kind = dict if get_origin(kind) is dict else (*get_args(kind), kind)[0]
    plain = dict if is_dataclass(kind) else kind
    if type(value) not in {str: (str, int, float), float: (int, float)}.get(plain, (plain,)):
        raise UserError(f"{source}: {key or 'its content'} is {value!r}. Write {_WORDS[plain]}.")
    if not is_dataclass(kind):
        return {str(name): item for name, item in value.items()} if kind is dict else kind(value)
    known, prefix = {field.name: field for field in fields(kind)}, f"{key}." if key else ""
    if unknown := [name for name in value if name not in known]:
        raise UserError(f"{source}: there is no key {prefix}{unknown[0]}. Use one of: {', '.join(known)}.")
    for name, field in known.items():
        if value.get(name) is None and field.default is MISSING and field.default_factory is MISSING:
            raise UserError(f"{source}: {prefix}{name} is missing. Add it.")
    given = {name: item for name, item in value.items() if item is not None}
    return kind(**{name: built(known[name].type, item, source, prefix + name) for name, item in given.items()})  # type: ignore[operator]
