"""Reads a run's `config.yaml`. It imports no torch, since a replayed command needs it before it is checked."""

from pathlib import Path
from typing import Any

import yaml

from seqdraw.errors import UserError
from seqdraw.files import read_text
from seqdraw.migrate.records import upgraded_config

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # A sweep reads a config for each finished run.


def stored_config(folder: Path) -> dict[str, Any]:
    """Returns its values, in which no text is an interpolation."""
    path = folder / "config.yaml"
    try:
        return upgraded_config(yaml.load(read_text(path), _LOADER), folder)
    except (OSError, yaml.YAMLError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f"{path} is missing or damaged ({str(error).splitlines()[0]}). Restore it.") from None
