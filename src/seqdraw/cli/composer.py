"""Composes runs through Hydra, quickly enough for hundreds of them, with `protocol=` applied and short errors."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from hydra import initialize_config_dir
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from seqdraw.cli import protocols
from seqdraw.cli.overrides import Point, as_arguments, parse, quoted
from seqdraw.engine import parsing
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError
from seqdraw.settings import config_dir

# A composed config in plain values, its interpolations still unresolved.
Tree = dict[str, Any]


class Composer:
    def __init__(self, loader: ConfigLoader, config_name: str | None, for_hydra: Sequence[str] = ()) -> None:
        self._loader, self._config_name, self._for_hydra = loader, config_name, list(for_hydra)
        self._composed = cache(self._compose_groups)
        self._is_group = cache(
            lambda key: "." not in key.partition("@")[0] and bool(self.options(key.partition("@")[0]))
        )

    def options(self, group: str) -> list[str]:
        found = self._loader.get_group_options(group, config_name=self._config_name, overrides=self._for_hydra)
        return sorted(set(found))

    def compose(self, point: Point) -> tuple[Config, Point]:
        """The config, and the overrides that give it: `point` and its protocol's, less the keys that it lacks."""
        tree, applied = self.tree(point)
        if protocols.is_pending(tree, point):
            tree, applied = self.tree(protocols.overrides_of(tree) | point)
        return as_config(tree), applied

    def tree(self, point: Point) -> tuple[Tree, Point]:
        """Hydra composes each choice of groups once, which is the slow part. Values are set on a copy."""
        applied = {key: text for key, text in point.items() if key[0] in "+~" or self._is_group(key)}
        tree = copy.deepcopy(self._composed(tuple(sorted(as_arguments(applied)))))
        for key, text in point.items():
            parent, _, name = key.rpartition(".")
            node = dict(parsing.dotted(tree)).get(parent) if parent else tree
            if key not in applied and isinstance(node, dict) and name in node:
                value = parse(f"{key}={text}").value()
                merges = isinstance(value, dict) and isinstance(node[name], dict)
                node[name] = (
                    OmegaConf.to_container(OmegaConf.merge(node[name], value)) if merges else copy.deepcopy(value)
                )
                applied[key] = text
        return tree, applied

    def _compose_groups(self, arguments: tuple[str, ...]) -> Tree:
        with short_errors():
            overrides = [*self._for_hydra, *arguments]
            return as_tree(self._loader.load_configuration(self._config_name, overrides, RunMode.RUN, from_shell=False))


def as_tree(config: DictConfig) -> Tree:
    values: Any = OmegaConf.to_container(config)
    return {key: value for key, value in values.items() if key != "hydra"}


@contextmanager
def composer_for(directory: Path, extra: Path | None = None, config_name: str = "config") -> Iterator[Composer]:
    """For callers outside `hydra.main`. `extra` is a user's folder of further options."""
    with own_hydra(), initialize_config_dir(str(directory.absolute()), job_name="seqdraw", version_base="1.3"):
        yield Composer(GlobalHydra.instance().config_loader(), config_name, [search_path(extra, config_dir())])


@contextmanager
def own_hydra() -> Iterator[None]:
    """The caller may be a notebook or a program that has set Hydra up for itself."""
    theirs = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = theirs


def search_path(*folders: Path | None) -> str:
    return f"hydra.searchpath=[{','.join(quoted(f'file://{folder.absolute()}') for folder in folders if folder)}]"


def as_config(tree: Tree) -> Config:
    """Drops the keys that have done their work in composing, and labels the run."""
    for key in tree.get("experiment") or ():
        if key in Config.__annotations__:
            raise UserError(f"The experiment sets {key}, which needs `# @package _global_` as its file's first line.")
    for key, value in parsing.dotted(tree.get("tuned"), "tuned."):
        if not isinstance(value, dict) and key not in _shipped_yaml() and key not in str(tree):
            raise UserError(f"No option reads {key}. Correct it, or set the option's own key.")
    bare = {key: value for key, value in tree.items() if key != "experiment"}
    for group in bare.keys() & {"dataset", "task"}:
        bare[group] = {key: value for key, value in bare[group].items() if key != "protocols"}
    with short_errors():
        values: Any = OmegaConf.to_container(OmegaConf.create(bare), resolve=True, throw_on_missing=True)
    config = parsing.parse({key: values[key] for key in bare if key != "tuned" and not _only_referred_to(key, bare)})
    config.protocol = protocols.label(config, tree)
    return config


def _only_referred_to(key: str, raw: dict[str, Any]) -> bool:
    """Such as a user's `width: 64`, with `model.width: ${width}`."""
    return key not in Config.__annotations__ and bool(re.search(rf"\$\{{([\w.]+:|\.+)?{re.escape(key)}\b", str(raw)))


@cache
def _shipped_yaml() -> str:
    return "".join(path.read_text(encoding="utf-8") for path in config_dir().rglob("*.yaml"))


@contextmanager
def short_errors(lead: str = "") -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        if isinstance(error, MissingConfigException) and error.options:
            group, _, option = str(error.missing_cfg_file).rpartition("/")
            options = ", ".join(error.options) + ", or a number from 0 to 1" * (group == "noise")
            raise UserError(f"{group}={option} is unknown. Use one of: {options}.") from None
        lines = [*str(error).splitlines()[:1], *str(error.__cause__ or "").splitlines()[:1]]
        fix = f". Set {error.full_key}." if isinstance(error, MissingMandatoryValue) else ""
        raise UserError(lead + ": ".join(lines) + fix) from None
