"""What the config files say of each loss and sampler, as the composer of training sees them."""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from seqdraw.config.composer import Composer, Tree, composer_for
from seqdraw.config.overrides import Point
from seqdraw.config.schema import flattened
from seqdraw.errors import UserError
from seqdraw.paths import config_dir

log = logging.getLogger(__name__)
Settings = dict[str, Any]
# The groups in which a method may bring settings of its own, such as the rate that it was tuned with.
_TUNABLE = ("optimizer", "schedule", "trainer", "augment")


class Options:
    """Composes an option only once it is asked for: each takes a tenth of a second."""

    def __init__(self, config_dirs: Sequence[Path] = ()) -> None:
        for folder in config_dirs:
            if not folder.is_dir():
                raise UserError(f"--config-dir {folder} is not a folder. Name the one that holds experiment/.")
        self.config_dirs = tuple(config_dirs)
        self.settings_of = cache(self._settings_of)
        self._own_composer = cache(self._new_own_composer)

    def tree(self, point: Point, shipped: bool) -> Tree:
        """A user's file wins over ours of the same name."""
        return (_shipped_composer() if shipped else self._own_composer()).tree(point)[0]

    def protocols(self) -> set[str]:
        """The names of the built-in protocols and of the user's."""
        return {path.stem for root in (config_dir(), *self.config_dirs) for path in root.glob("protocol/[!.]*.yaml")}

    def _new_own_composer(self) -> Composer:
        """Hydra looks in our folder first, so a user's file of the same name is laid over a copy of it."""
        files = [(root, path) for root in self.config_dirs for path in root.glob("*/*.yaml")]
        namesakes = {
            path.relative_to(root): path for root, path in files if (config_dir() / path.relative_to(root)).exists()
        }
        if not namesakes:
            return _new_composer(config_dir(), *reversed(self.config_dirs))
        self._overlay = tempfile.TemporaryDirectory()
        folder = shutil.copytree(config_dir(), Path(self._overlay.name, "configs"), copy_function=shutil.copyfile)
        for name, path in namesakes.items():
            shutil.copyfile(path, folder / name)
        return _new_composer(folder, *reversed(self.config_dirs))

    def _settings_of(self, group: str, name: str) -> Settings:
        """Those of the option whose `name` this is. Empty if no file has it."""
        own = [path.stem for root in self.config_dirs for path in sorted(root.glob(f"{group}/[!.]*.yaml"))]
        if name not in own and name in _shipped_composer().options(group):
            return _shipped_settings(group, name)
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
    tree, _ = composer.tree({group: option})
    settings = flattened({group: tree[group] or {}})
    usual = flattened(composer.tree({"task": tree["task"]["name"]})[0])
    for key, value in flattened(tree).items():
        if key.partition(".")[0] in _TUNABLE and usual.get(key) != value:
            settings[key] = value
    return settings


@cache
def _shipped_settings(group: str, option: str) -> Settings:
    return _composed_settings(_shipped_composer(), group, option)


@cache
def _shipped_composer() -> Composer:
    return _new_composer(config_dir())


def _new_composer(*folders: Path) -> Composer:
    with composer_for(*folders) as composer:
        return composer
