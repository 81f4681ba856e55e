"""Reads `slurm/local.yaml`, which holds what differs at this cluster."""

import copy
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf, open_dict, read_write
from omegaconf.errors import OmegaConfBaseException

from seqdraw.errors import UserError
from seqdraw.files import read_text
from seqdraw.paths import PACKAGE

SITE_FILE = Path("slurm/local.yaml")


def launcher_settings(config: DictConfig, presets: Collection[str]) -> dict[str, Any]:
    """The launcher's keys, then those at the top of the file, then its section for this preset, then typed ones."""
    launcher = copy.deepcopy(config).hydra.launcher
    path = next((path for path in (SITE_FILE, PACKAGE.parents[1] / SITE_FILE) if path.is_file()), None)
    if path is not None:
        typed = _typed_keys(config)
        for key, value in _flattened(_read(path, config.hydra.runtime.choices.get("hydra/launcher"), presets)):
            if (top := key.partition(".")[0]) not in launcher.keys():  # noqa: SIM118  `in` is false for a missing value.
                raise UserError(f"{path} has an unknown key {top}. Use the launcher's: partition, account, qos, ...")
            if not {key, top} & typed:
                try:
                    with read_write(launcher), open_dict(launcher):
                        OmegaConf.update(launcher, key, None if value in ("", "null", "~") else value)
                    OmegaConf.select(launcher, key)
                except (ValueError, OmegaConfBaseException):
                    raise UserError(f"{path}: {key} cannot be {json.dumps(value)}. Correct it.") from None
    return cast(dict[str, Any], OmegaConf.to_container(launcher, resolve=True))


def _read(path: Path, preset: str | None, presets: Collection[str]) -> dict[str, Any]:
    try:
        # Every value stays text until the launcher's schema types it: an account 0123 is not octal.
        site = yaml.load(read_text(path), yaml.BaseLoader) or {}
        return {key: value for key, value in site.items() if key not in presets} | (site.get(preset) or {})
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        raise UserError(f"Cannot read {path}: {' '.join(str(error).split())}. Write `key: value` lines.") from None


def _flattened(settings: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if key == "additional_parameters" and isinstance(value, dict):
            # These have no schema, and sbatch's switches take no value.
            yield from (
                (f"{key}.{name}", {"true": True, "false": False}.get(str(it), it)) for name, it in value.items()
            )
        else:
            yield key, value


def _typed_keys(config: DictConfig) -> set[str]:
    overrides = [*config.hydra.overrides.hydra, *config.hydra.overrides.task]
    keys = {re.sub(r"^[+~]+|=.*", "", override, flags=re.DOTALL) for override in overrides}
    prefix = "hydra.launcher."
    return {key.removeprefix(prefix) for key in keys if key.startswith(prefix)} | (keys & {"runs_per_gpu"})
