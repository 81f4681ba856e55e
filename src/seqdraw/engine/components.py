"""Builds the thing that a config group names."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from seqdraw.engine.parsing import literal
from seqdraw.errors import UserError
from seqdraw.settings import IMPLIED_BY_OLDER_RUNS

# These describe an option and are not arguments, unless its target asks for one of that name.
_DESCRIPTIONS = ("name", "imagenet_weights")


def build(group: str, options: Mapping[str, Any], *arguments: Any, **context: Any) -> Any:
    """Call the group's `_target_` with its keys, and with those of `context` that it asks for."""
    call = bound(group, options, *arguments, **context)
    with _keys_of(group):
        return call()


def bound(group: str, options: Mapping[str, Any], *arguments: Any, **context: Any) -> Callable[[], Any]:
    """`build`, short of the call. Refuses a key that the target does not take."""
    if not isinstance(options, Mapping) or "_target_" not in options:
        raise UserError(f"{group} has no _target_. Name the class or function to call.")
    try:
        partial = instantiate(literal(dict(options)), _partial_=True, _convert_="all")
    except InstantiationException as error:
        lines = [str(error).splitlines()[0].rstrip(":"), *str(error.__cause__ or "").splitlines()[:1]]
        raise UserError(f"Cannot build {group}: {': '.join(lines)}. Correct its _target_ and keys.") from None
    signature = inspect.signature(partial.func)
    parameters = signature.parameters
    # An option from before a key was added means what it meant then, whatever the class's default is now.
    implied = {key.removeprefix(f"{group}."): value for key, value in IMPLIED_BY_OLDER_RUNS.items()}
    implied = implied if partial.func.__module__.startswith("seqdraw.") else {}
    keywords = {name: value for name, value in (implied | context).items() if name in parameters}
    keywords |= {
        name: value for name, value in partial.keywords.items() if name not in _DESCRIPTIONS or name in parameters
    }
    arguments = (*arguments, *partial.args)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        own = [name for name in list(parameters)[len(arguments) :] if name not in context]
        stray = [name for name in keywords if name not in parameters]
        fault = f"has no key {group}.{stray[0]}" if stray else error
        raise UserError(
            f"{group}={options.get('name', options['_target_'])} {fault}. "
            + (f"Use its keys: {', '.join(own)}." if own else "Drop it: `--cfg job` lists the keys.")
        ) from None
    return lambda: partial.func(*arguments, **keywords)


@contextmanager
def _keys_of(group: str) -> Iterator[None]:
    """A class names its argument, `k`; the user typed `loss.k`."""
    try:
        yield
    except UserError as error:
        if str(error).partition("=")[0].removesuffix(" entry").isidentifier():
            raise UserError(f"{group}.{error}") from None
        raise


def targets(tree: Any) -> Iterator[str]:
    """Every `_target_` in plain values, nested ones too."""
    if isinstance(tree, dict) and "_target_" in tree:
        yield str(tree["_target_"])
    for value in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from targets(value)
