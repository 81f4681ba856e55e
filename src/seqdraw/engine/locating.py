"""Which folder a config's run has, and which reading of the data it goes on with."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seqdraw.data.changes import checksum
from seqdraw.data.images import ImageData
from seqdraw.engine.assembly import read_data
from seqdraw.engine.identity import identity, run_name
from seqdraw.engine.run_folder import RunFolder
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError


@dataclass(frozen=True)
class Located:
    folder: RunFolder
    data: ImageData
    checksum: str | None
    settings: dict[str, Any]  # whose hash the folder's name ends in


@dataclass
class Locator:
    """Reads a data set once for all the runs of a command, and keeps its error likewise."""

    _readings: dict[str, list[tuple[ImageData, str | None]] | str] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Locator, ()  # A job on another machine reads the data for itself.

    def locate(self, config: Config) -> Located:
        """A run that an older release began keeps that release's split and class order."""
        today, *earlier = (self._named(config, *reading) for reading in self._read(config))
        candidates = [today] if config.rerun else [today, *earlier]
        return next((found for found in candidates if found.folder.path.exists()), today)

    def _read(self, config: Config) -> list[tuple[ImageData, str | None]]:
        dataset = config.dataset
        key = repr((dataset._target_, dataset.arguments, config.data_dir, dataset.skip_broken))
        if key not in self._readings:
            try:
                data = read_data(config)
                earlier = [(older, None) for older in (data.earlier() if data.earlier else ())]
                self._readings[key] = [(data, checksum(data, Path(config.cache_dir).expanduser())), *earlier]
            except UserError as error:
                self._readings[key] = str(error)
        if isinstance(readings := self._readings[key], str):
            raise UserError(readings)
        return readings

    @staticmethod
    def _named(config: Config, data: ImageData, contents: str | None) -> Located:
        settings, out_dir = identity(config, data.fingerprint), Path(config.out_dir).expanduser()
        folder = RunFolder(out_dir / run_name(settings))
        try:
            trained_on = (folder.read("run.json") or {}).get("provenance", {}).get("data", {}).get("checksum")
        except (UserError, OSError):  # Whoever opens the folder reports it.
            trained_on = None
        if contents and trained_on and contents != trained_on:
            # Files changed and kept their sizes, which the fingerprint can miss. So this is another run.
            settings["data"] += f"-{contents}"
            folder = RunFolder(out_dir / run_name(settings))
        return Located(folder, data, contents, settings)
