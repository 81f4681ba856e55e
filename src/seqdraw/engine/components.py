"""Builds the thing that a config group names."""

import inspect
from collections.abc import Mapping
from typing import Any

from hydra.utils import get_object

from seqdraw.errors import UserError

# These describe an option and are not arguments, unless its target asks for one of that name.
_DESCRIPTIONS = ("name", "imagenet_weights")


def build(group: str, options: Mapping[str, Any], *arguments: Any, **context: Any) -> Any:
    """Call the group's `_target_` with its keys, and with those of `context` that it asks for."""
    try:
        target = get_object(options["_target_"])
    except ImportError:
        raise UserError(f"{group}._target_={options['_target_']} cannot be imported. Correct it.") from None
    signature = inspect.signature(target)
    keywords = {name: value for name, value in context.items() if name in signature.parameters}
    for name, value in options.items():
        if name != "_target_" and (name not in _DESCRIPTIONS or name in signature.parameters):
            keywords[name] = value
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise UserError(
            f"{group}={options.get('name')} {error}. Use its keys: {', '.join(signature.parameters)}."
        ) from None
    return target(*arguments, **keywords)
