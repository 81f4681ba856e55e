"""Builds the thing that a config group names."""

import copy
import inspect
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import hydra.utils
from hydra.errors import InstantiationException

from seqdraw.config.parsing import literal
from seqdraw.errors import UserError
from seqdraw.files import is_installed

# These describe an option and are not arguments, unless its target asks for one of that name.
_DESCRIPTIONS = ("name", "imagenet_weights")
_NEVER_REDEFINED = ("seqdraw.", "torch.")


def instantiate(group: str, options: Mapping[str, Any], *arguments: Any, **context: Any) -> Any:
    """Calls the group's `_target_` with its keys, and with those of `context` that it names."""
    call = prepare(group, options, *arguments, **context)
    with keys_of(group):
        return call()


def prepare(group: str, options: Mapping[str, Any], *arguments: Any, **context: Any) -> Callable[[], Any]:
    """`instantiate`, short of the call. Refuses a key that the target does not take."""
    target = target_of(group, options)
    named = parameters_of(target.func)
    keywords = {name: value for name, value in context.items() if name in named}
    keywords |= {name: value for name, value in target.keywords.items() if name not in _DESCRIPTIONS or name in named}
    if group == "sampler" and "average" not in named and keywords.get("average") is False:
        del keywords["average"]  # The task reads it. One that does not is refused only if it is true.
    arguments = (*arguments, *target.args)
    try:
        inspect.signature(target.func).bind(*arguments, **keywords)
    except TypeError as error:
        own = [name for name in list(named)[len(arguments) :] if name not in context]
        stray = [name for name in keywords if name not in named]
        fault = f"has no key {group}.{stray[0]}" if stray else error
        fix = f"Use its keys: {', '.join(own)}." if own else "Drop it: `--cfg job` lists the keys."
        raise UserError(f"{group}={options.get('name', options['_target_'])} {fault}. {fix}") from None
    return partial(target.func, *arguments, **keywords)


def target_of(group: str, options: Mapping[str, Any]) -> "partial[Any]":
    """The class or function, with its keys, of which those with a `_target_` of their own are built."""
    if not isinstance(options, Mapping) or "_target_" not in options:
        raise UserError(f"{group} has no _target_. Name the class or function to call.")
    keywords = without(options, ["_target_"])
    is_flat = not any(key.startswith("_") for key in keywords) and not any(targets(keywords))
    try:
        if is_flat and str(options["_target_"]).startswith(_NEVER_REDEFINED):
            return partial(looked_up(options["_target_"]), **copy.deepcopy(keywords))
        return hydra.utils.instantiate(literal(dict(options)), _partial_=True, _convert_="all")
    except InstantiationException as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, UserError | SyntaxError) or _passed_through_own_code(cause):
            raise cause from None
        missing = getattr(cause, "name", None) if isinstance(cause, ModuleNotFoundError) else None
        fix = f"Install {missing}, or correct its _target_." if missing else "Correct its _target_ and keys."
        lines = [str(error).splitlines()[0].rstrip(":"), *str(error.__cause__ or "").splitlines()[:1]]
        raise UserError(f"Cannot build {group}: {': '.join(lines)}. {fix}") from None


def looked_up(target: str) -> Callable[..., Any]:
    """Returns what a `_target_` names. A user's class is looked up each time, since a notebook may define it anew."""
    return _looked_up_once(target) if target.startswith(_NEVER_REDEFINED) else _looked_up_once.__wrapped__(target)


@cache
def _looked_up_once(target: str) -> Callable[..., Any]:
    """Hydra takes milliseconds, which a sweep of hundreds of runs would pay a dozen times for each."""
    return hydra.utils.instantiate({"_target_": target}, _partial_=True).func


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Returns its parameters by name. A constructor that takes `**kwargs` is taken to hand them to its parent."""
    if inspect.isclass(function):
        constructors = [parent for parent in function.__mro__ if "__init__" in vars(parent) and parent is not object]
    else:
        constructors = [function]  # type: ignore[list-item]
    named: dict[str, inspect.Parameter] = {}
    for constructor in constructors:
        parameters = inspect.signature(constructor).parameters.values()
        for one in parameters:
            if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
                named.setdefault(one.name, one)
        if not any(one.kind == one.VAR_KEYWORD for one in parameters):
            break
    return named


@contextmanager
def keys_of(group: str) -> Iterator[None]:
    """A class names its argument, `k`, where the user typed `loss.k`.

    A library's complaint about a value gets one line too. An error in code that the user can edit keeps its traceback.
    """
    try:
        yield
    except UserError as error:
        if str(error).partition("=")[0].removesuffix(" entry").isidentifier() and not _names_a_group(error):
            raise UserError(f"{group}.{error}") from None
        raise
    except (ValueError, TypeError) as error:
        # The first two frames are this one and the caller's.
        if _passed_through_own_code(error, skipped=2):
            raise
        raise UserError(f"{group}: {error}") from None


def _names_a_group(error: UserError) -> bool:
    return str(error).startswith(("augment=", "loss=", "sampler=", "noise=", "dataset=", "model=", "protocol="))


def _passed_through_own_code(error: BaseException, skipped: int = 0) -> bool:
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)[skipped:]]
    return any(not file.startswith("<frozen") and not is_installed(Path(file)) for file in files)


def without(options: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """For keys of a group that seqdraw reads itself."""
    return {key: value for key, value in options.items() if key not in keys}


def targets(tree: Any) -> Iterator[str]:
    """Every `_target_` in plain values, nested ones too."""
    if isinstance(tree, dict):
        if "_target_" in tree:
            yield str(tree["_target_"])
        tree = list(tree.values())
    if isinstance(tree, list):
        for value in tree:
            yield from targets(value)
