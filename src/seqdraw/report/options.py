"""What the config files say of each loss and sampler, as the composer of training sees them."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from seqdraw.config.composer import Composer, Tree, composer_for, refuse_hidden_files
from seqdraw.config.overrides import Point
from seqdraw.config.schema import as_tree, flattened
from seqdraw.errors import UserError
from seqdraw.paths import config_dir

log = logging.getLogger(__name__)
Settings = dict[str, Any]


class Options:
    """Composes an option only once it is asked for: each takes a tenth of a second."""

    def __init__(self, config_dirs: Sequence[Path] = ()) -> None:
        for folder in config_dirs:
            if not folder.is_dir():
                raise UserError(f"--config-dir {folder} is not a folder. Name the one that holds experiment/.")
            refuse_hidden_files(folder, config_dir())
        self.config_dirs = tuple(config_dirs)
        self.settings_of = cache(self._settings_of)
        self.usual_run = cache(self._usual_run)
        self._own_composer = cache(self._new_own_composer)

    def tree(self, point: Point, built_in: bool) -> Tree:
        return (_built_in_composer() if built_in else self._own_composer()).tree(point)[0]

    def task_of(self, loss: str) -> str:
        """Returns the task that a built-in loss trains."""
        return _built_in_composer().tree({"loss": loss})[0]["task"]["name"]

    def _usual_run(self, dataset: str, loss: str, protocol: str) -> Settings:
        """Returns the flat config of these choices, leaving out a protocol or a data set that no file has."""
        composer = self._own_composer() if self.config_dirs else _built_in_composer()
        points = [{"loss": loss, "dataset": dataset}, {"loss": loss}]
        if protocol not in ("paper", "custom"):
            points.insert(0, points[0] | {"protocol": protocol})
        for point in points:
            with suppress(UserError, yaml.YAMLError, UnicodeError):
                return flattened(as_tree(composer.compose(point).config))
        return {}

    def protocols(self) -> set[str]:
        """The names of the built-in protocols and of the user's."""
        return {path.stem for root in (config_dir(), *self.config_dirs) for path in root.glob("protocol/[!.]*.yaml")}

    def _new_own_composer(self) -> Composer:
        return _new_composer(config_dir(), *reversed(self.config_dirs))

    def _settings_of(self, group: str, name: str) -> Settings:
        """Those of the option whose `name` this is. Empty if no file has it."""
        own = [path.stem for root in self.config_dirs for path in sorted(root.glob(f"{group}/[!.]*.yaml"))]
        if name not in own and name in _built_in_composer().options(group):
            return _built_in_settings(group, name)
        for option in sorted(own, key=lambda option: option != name):
            try:
                settings = _composed_settings(self._own_composer(), group, option)
            except (UserError, yaml.YAMLError, UnicodeError) as error:
                log.warning("Cannot read %s=%s: %s", group, option, " ".join(str(error).split()))
                continue
            if settings.get(f"{group}.name", option) == name:
                return settings
        return {}


def _composed_settings(composer: Composer, group: str, option: str) -> Settings:
    return flattened({group: composer.tree({group: option})[0][group] or {}})


@cache
def _built_in_settings(group: str, option: str) -> Settings:
    return _composed_settings(_built_in_composer(), group, option)


@cache
def _built_in_composer() -> Composer:
    return _new_composer(config_dir())


def _new_composer(*folders: Path) -> Composer:
    with composer_for(*folders) as composer:
        return composer
