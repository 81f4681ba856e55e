"""Composes configs through Hydra, quickly enough for hundreds of runs, with short errors."""

import copy
import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from hydra import initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from seqdraw.cli.overrides import Point, as_arguments, parse
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError
from seqdraw.settings import config_dir as config_dir

ConfigStore.instance().store(name="schema", node=Config)


@contextmanager
def composer_for(directory: Path, extra: Path | None = None) -> Iterator["Composer"]:
    """`extra` is a user's folder of further options."""
    with initialize_config_dir(str(directory.absolute()), job_name="seqdraw", version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()
        if extra:
            loader.get_search_path().prepend("command-line", f"file://{extra.absolute()}", anchor="schema")
            loader.repository.initialize_sources(loader.get_search_path())  # type: ignore[attr-defined]
        yield Composer(loader)


class Composer:
    def __init__(self, loader: Any) -> None:
        self.loader = loader
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self.options, self.read = cache(self._options), cache(self._read)
        self._recipes: dict[tuple[str, ...], Config] = {}

    def with_hydra(self, point: Point) -> DictConfig:
        """Hydra's own composition, with its `hydra` node."""
        for key, value in point.items():
            if self._is_group(key) and parse(f"{key}={value}").value() not in (options := self.options(key)):
                extra = ", or a number from 0 to 1" if key == "noise" else ""
                raise UserError(f"{key}={value} is unknown. Use one of: {', '.join(options)}{extra}.")
        with _short_errors():
            return self.loader.load_configuration("config", as_arguments(point), RunMode.RUN, from_shell=False)

    def _options(self, group: str) -> list[str]:
        return sorted(set(self.loader.get_group_options(group)))

    def _read(self, group: str, option: str) -> dict[str, Any]:
        """One option's YAML, on its own."""
        if option not in (options := self.options(group)):
            raise UserError(f"{group}={option} is unknown. Use one of: {', '.join(options)}.")
        return OmegaConf.to_container(self.loader.repository.load_config(f"{group}/{option}").config)  # type: ignore[return-value]

    def compose(self, point: Point) -> tuple[Config, list[str]]:
        """The config, and the keys of `point` that it does not have.

        Hydra composes each choice of groups once, which is the slow part. Values are set on a copy.
        """
        structural = {key: value for key, value in point.items() if key[0] in "+~" or self._is_group(key)}
        cache_key = tuple(as_arguments(structural))
        if cache_key not in self._composed:
            composed = self.with_hydra(structural)
            self._composed[cache_key] = OmegaConf.masked_copy(
                composed, [str(key) for key in composed if key != "hydra"]
            )
        tree, unknown = copy.deepcopy(self._composed[cache_key]), []
        known = _keys(OmegaConf.to_container(tree))
        for key, text in point.items():
            if key in structural:
                continue
            if key not in known:
                unknown.append(key)
                continue
            with _short_errors(f"{key}={text} does not fit: "):
                OmegaConf.update(tree, key, parse(f"{key}={text}").value())
        with _short_errors():
            return as_config(tree), unknown

    def recipe(self, point: Point) -> Config:
        """For comparing with, never for changing: the runs of a table share a few of these."""
        if (cache_key := tuple(as_arguments(point))) not in self._recipes:
            self._recipes[cache_key] = self.compose(point)[0]
        return self._recipes[cache_key]

    def unknown_key(self, key: str, config: Config) -> UserError:
        known = _keys(OmegaConf.to_container(OmegaConf.structured(config)))
        group = key.partition(".")[0]
        if close := difflib.get_close_matches(key, [*known, "experiment"], n=1, cutoff=0.8):
            fix = f"Did you mean {close[0]}?"
        else:
            fix = "`--cfg job` lists the keys."
        if isinstance(options := getattr(config, group, None), dict) and "name" in options and "." in key:
            keys = ", ".join(name for name in options if name not in ("_target_", "name")) or "none"
            return UserError(f"{group}={options['name']} has no key {key}. Its keys: {keys}.")
        return UserError(f"There is no key {key}. {fix}")

    def _is_group(self, key: str) -> bool:
        return key[0] not in "+~" and "." not in key and self.loader.repository.group_exists(key)


def as_config(tree: DictConfig) -> Config:
    """Taking the `hydra` node away may cost the root its type, but not the groups theirs."""
    config: Any = OmegaConf.to_object(tree)
    return config if isinstance(config, Config) else Config(**config)


def _keys(tree: Any, prefix: str = "") -> list[str]:
    if not isinstance(tree, dict):
        return []
    return [name for key, value in tree.items() for name in (prefix + key, *_keys(value, f"{prefix}{key}."))]


@contextmanager
def _short_errors(lead: str = "") -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        lines = [*str(error).splitlines()[:1], *str(error.__cause__ or "").splitlines()[:1]]
        where = getattr(error, "full_key", None)
        raise UserError(lead + ": ".join(lines) + (f". Set {where}." if where and not lead else "")) from None
