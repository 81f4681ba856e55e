"""Reads the defaults of seqdraw's own functions and constructors from their source, without importing torch."""

import ast
from contextlib import suppress
from functools import cache
from typing import Any

from seqdraw.paths import PACKAGE
from seqdraw.runs.source_code import package_sources


@cache
def defaults_in_source(target: str) -> dict[str, Any]:
    """Returns those that are literals. A target that the package lacks has none."""
    module, _, name = target.rpartition(".")
    for node in _statements(module):
        if isinstance(node, ast.ImportFrom) and any(alias.name == name for alias in node.names):
            return defaults_in_source(f"{node.module}.{name}")
        if isinstance(node, ast.FunctionDef) and node.name == name:
            return _literal_defaults(node.args)
        if isinstance(node, ast.ClassDef) and node.name == name:
            return _of_class(node, module)
    return {}


def _statements(module: str) -> list[ast.stmt]:
    package, *names = module.split(".")
    base = PACKAGE.joinpath(*names)
    for path in (base / "__init__.py", base.parent / f"{base.name}.py"):
        if package == "seqdraw" and path in package_sources():
            return ast.parse(package_sources()[path]).body
    return []


def _of_class(node: ast.ClassDef, module: str) -> dict[str, Any]:
    """A constructor that takes `**kwargs` is taken to hand them to its parent."""
    constructors = [one.args for one in node.body if isinstance(one, ast.FunctionDef) and one.name == "__init__"]
    defaults: dict[str, Any] = {}
    if not constructors or constructors[0].kwarg:
        for parent in reversed(node.bases):
            defaults |= defaults_in_source(f"{module}.{ast.unparse(parent)}")
    for arguments in constructors:
        defaults |= _literal_defaults(arguments)
    return defaults


def _literal_defaults(arguments: ast.arguments) -> dict[str, Any]:
    positional = zip(reversed(arguments.args), reversed(arguments.defaults), strict=False)
    defaults = {}
    for argument, default in (*positional, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)):
        if default is not None:
            with suppress(ValueError):
                defaults[argument.arg] = ast.literal_eval(default)
    return defaults
