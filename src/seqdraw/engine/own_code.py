"""Finds the files of a user's own classes, so that an edit to one is noticed like an edit to seqdraw."""

import ast
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from hydra.utils import get_object

_LIBRARIES = ("seqdraw", "torch", "torchvision", "timm")


def source_files(targets: Iterable[str]) -> set[Path]:
    """The modules that define `targets`, and what those import from outside the installed packages."""
    own = (target for target in targets if target.partition(".")[0] not in _LIBRARIES)
    modules = [inspect.getmodule(get_object(target)) for target in own]
    files: set[Path] = set()
    while modules:
        module = modules.pop()
        if module and (path := _file_of(module)) and path not in files:
            files.add(path)
            imported = (sys.modules.get(name) for name in _imported_names(module, path))
            modules += [other for other in imported if other and not _is_installed(other)]
    return files


def _file_of(module: ModuleType) -> Path | None:
    path = Path(getattr(module, "__file__", None) or "")
    return path if path.suffix == ".py" and path.is_file() else None


def _is_installed(module: ModuleType) -> bool:
    places = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    path = _file_of(module)
    return not path or module.__name__.partition(".")[0] in _LIBRARIES or any(map(path.is_relative_to, places))


def _imported_names(module: ModuleType, path: Path) -> Iterator[str]:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except SyntaxError:  # It is being edited, and its bytes already show that.
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), module.__package__)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
