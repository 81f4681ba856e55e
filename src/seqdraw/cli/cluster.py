"""What a SLURM sweep needs beyond Hydra's launcher: the site's settings and a snapshot of the code."""

import hashlib
import json
import shlex
import shutil
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from seqdraw.data.cache import cached_folder
from seqdraw.engine.provenance import COMMIT_FILE, PACKAGE, commit
from seqdraw.errors import UserError
from seqdraw.files import read_text

SITE_FILE = Path("slurm/local.yaml")
_IGNORED = shutil.ignore_patterns("__pycache__", ".*", COMMIT_FILE)


def apply_site_settings(launcher: DictConfig, preset: str, presets: list[str], typed: set[str]) -> None:
    """Launcher keys from `slurm/local.yaml`: those at its top, then a preset's section. Typed keys win."""
    path = next((path for path in (SITE_FILE, PACKAGE.parents[1] / SITE_FILE) if path.is_file()), None)
    if path is None:
        return
    try:
        # Every value stays text until the launcher's schema types it: an account 0123 is not octal.
        site = yaml.load(read_text(path), yaml.BaseLoader) or {}
        chosen = {key: value for key, value in site.items() if key not in presets} | (site.get(preset) or {})
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        raise UserError(f"Cannot read {path}: {' '.join(str(error).split())}. Write `key: value` lines.") from None
    for key, value in chosen.items():
        if key not in launcher.keys():  # noqa: SIM118  `in` alone is false for a missing value.
            raise UserError(f"{path} has an unknown key {key}. Use the launcher's: partition, account, qos, ...")
        if f"hydra.launcher.{key}" not in typed:
            try:
                OmegaConf.update(launcher, key, None if value in ("", "null", "~") else value)
            except ValueError:
                raise UserError(f"{path}: {key} cannot be {json.dumps(value)}. Correct it.") from None


def snapshot(out_dir: Path, configs: Path, extra_configs: Path | None) -> Path:
    """A copy of the package, with its configs inside. Sweeps of the same files share one."""
    sources = {"seqdraw": PACKAGE, "seqdraw/configs": configs} | ({"extra": extra_configs} if extra_configs else {})
    digest = hashlib.sha256(str(commit()).encode())
    for name, source in sources.items():
        for path in sorted(source.rglob("[!.]*")):
            if path.suffix in (".py", ".yaml"):
                digest.update(f"{name}/{path.relative_to(source)}".encode() + path.read_bytes())

    def copy(folder: Path) -> None:
        for name, source in sources.items():
            shutil.copytree(source, folder / name, ignore=_IGNORED, dirs_exist_ok=True)
        (folder / "seqdraw" / COMMIT_FILE).write_text(commit() or "")

    return cached_folder(out_dir.absolute() / ".snapshots" / digest.hexdigest()[:12], copy)


def run_from(launcher: Any, folder: Path) -> None:
    launcher.setup = [*(launcher.setup or []), f'export PYTHONPATH={shlex.quote(str(folder))}:"$PYTHONPATH"']
