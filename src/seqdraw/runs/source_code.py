"""A digest of the code that a run uses, ours and the user's, so that a result from other code is noticed.

It follows the imports from the engine and from what the config names. Comments and docstrings do not count.
"""

import ast
import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

from seqdraw.files import is_installed
from seqdraw.paths import PACKAGE

_ENGINE = ("seqdraw.engine.train", "seqdraw.tasks.label_noise")
_NOT_TRAINING = tuple(
    f"seqdraw.{name}"
    for name in ("cli", "cluster", "config", "devicecheck", "inference", "migrate", "papers", "report", "runs")
)
# These record their versions instead.
_LIBRARIES = {"torch", "torchvision", "timm", "numpy", "numba", *sys.stdlib_module_names}


@cache
def package_sources() -> dict[Path, bytes]:
    """Returns our files as they were at the first call, which comes before an edit can change what is imported."""
    return {path: path.read_bytes() for path in PACKAGE.rglob("[!.]*.py")}


class Module(NamedTuple):
    path: Path
    digest: str


def code_digest(targets: Iterable[str], with_engine: bool = True) -> str:
    digests = {name: module.digest for name, module in modules_of(targets, with_engine).items()}
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:12]


def modules_of(targets: Iterable[str], with_engine: bool = True) -> dict[str, Module]:
    """Returns the modules that these classes and functions use, by name."""
    named = {module for target in targets for module in _defining(*target.rsplit(".", 1))}
    waiting, modules = [*named, *_ENGINE] if with_engine else [*named], {}
    while waiting:
        module = waiting.pop()
        path = None if module in modules else _file_of(module)
        if path is None or (module.startswith(_NOT_TRAINING) and module not in _ENGINE):
            continue
        if module in named or module.startswith("seqdraw.") or not is_installed(path):
            digest, imports = _read(_source(path), _package_of(module, path))
            modules[module] = Module(path, digest[:12])
            waiting += [found for base, name in imports for found in _defining(base, name)]
    return modules


def _defining(module: str, name: str = "") -> Iterator[str]:
    """Where `from module import name` leads. A package that only passes a name on is not part of the run."""
    path = _file_of(module)
    if not name or (path and path.name != "__init__.py"):
        yield module
    elif _file_of(f"{module}.{name}"):
        yield f"{module}.{name}"
    elif path:
        origins = [base for base, imported in _read(_source(path), module)[1] if imported == name and base != module]
        yield from _defining(origins[0], name) if origins else [module]
    elif "." in module:  # The name is a method of a class.
        yield from _defining(*module.rsplit(".", 1))


def _file_of(module: str) -> Path | None:
    top, *rest = module.split(".")
    if top == "seqdraw":
        return _file_in_package(*rest)
    try:
        # Looking for a submodule would import its package.
        spec = None if top in _LIBRARIES else find_spec(top)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    bases = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    candidates = [path for base in bases for path in (base / "__init__.py", base.with_suffix(".py"))]
    if not rest:
        candidates = [Path(spec.origin or "")]
    return next((path for path in candidates if path.suffix == ".py" and path.is_file()), None)


@cache
def _file_in_package(*names: str) -> Path | None:
    base = PACKAGE.joinpath(*names)
    return next((path for path in (base / "__init__.py", base.with_suffix(".py")) if path in package_sources()), None)


def _source(path: Path) -> bytes:
    return package_sources().get(path) or path.read_bytes()


def _package_of(module: str, path: Path) -> str:
    return module if path.name == "__init__.py" else module.rpartition(".")[0]


@cache
def _read(source: bytes, package: str) -> tuple[str, list[tuple[str, str]]]:
    """A digest of what the source does, and each module that it imports, with any name that it takes from it."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # It is being edited, and its bytes already show that.
        return hashlib.sha256(source).hexdigest(), []
    # A kernel's module is named in a string, and imported on first use.
    imports = [(package, name.decode()) for name in re.findall(rb"\{__package__\}\.(\w+)", source)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(alias.name, "") for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            imports += [(base, alias.name) for alias in node.names]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest(), imports
