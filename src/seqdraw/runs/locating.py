"""Reads a run's data, and finds its folder."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from seqdraw.config.parsing import parse
from seqdraw.config.schema import Config, DatasetConfig
from seqdraw.data.disk.changes import checksum
from seqdraw.data.images import ImageData
from seqdraw.data.splits import Splits
from seqdraw.errors import UserError
from seqdraw.runs.folder import RunFolder
from seqdraw.runs.index import Identity, RunIndex
from seqdraw.runs.name import identity, name_of_data, other_defaults
from seqdraw.runs.reading import read_data, split_data
from seqdraw.runs.stored_config import stored_config
from seqdraw.runs.stored_split import stored_split
from seqdraw.tasks.task import make_task


@dataclass(frozen=True)
class Run:
    """A config with its data and its folder, which may not exist yet."""

    config: Config
    data: ImageData
    splits: Splits
    folder: RunFolder
    identity: Identity
    warnings: tuple[str, ...] = ()  # for whoever starts, lists or sums up the run

    @property
    def checksum(self) -> str | None:
        return self.identity.data["checksum"]


@dataclass
class Locator:
    """Reads a data set once for all the runs of a command, and keeps its error likewise."""

    replayed: Path | None = None  # the run's folder that `--config-path` names
    _data: dict[str, ImageData | UserError] = field(default_factory=dict)
    _checksums: dict[str, str | None] = field(default_factory=dict)
    _indexes: dict[Path, RunIndex] = field(default_factory=dict)
    # While a sweep holds on to the runs that it has listed, its jobs do not split them again.
    _runs: WeakValueDictionary[str, Run] = field(default_factory=WeakValueDictionary)

    def __reduce__(self) -> tuple[Any, ...]:
        return Locator, (self.replayed,)  # A job on another machine reads the data for itself.

    def run_of(self, config: Config) -> Run:
        run = self._runs.get(repr(config)) or self._replayed_run(config) or self.locate(config, self._read(config))
        self._runs[repr(config)] = run
        return run

    def locate(self, config: Config, data: ImageData) -> Run:
        """Returns the stored run that has this config's values, or else a new one."""
        splits, out_dir = split_data(config, data), Path(config.out_dir).expanduser()
        if _data_key(config) not in self._checksums:
            self._checksums[_data_key(config)] = checksum(data, Path(config.cache_dir).expanduser())
        wanted = _identity(config, name_of_data(data, splits), splits, self._checksums[_data_key(config)])
        folder = self._indexes.setdefault(out_dir, RunIndex(out_dir)).folder_of(wanted)
        if not folder.exists():
            make_task(config).check_new_run(splits)
        return _run(config, data, splits, RunFolder(folder), wanted)

    def _replayed_run(self, config: Config) -> Run | None:
        """Returns the replayed run on its recorded split, unless the command changes it or its images have changed."""
        if self.replayed is None or config.rerun or Path(config.out_dir).expanduser().resolve() != self.replayed.parent:
            return None
        folder = RunFolder(self.replayed)
        record, dataset = folder.read_if_whole("run.json"), parse(stored_config(self.replayed)).dataset
        if record is None or _reading(dataset) != _reading(config.dataset):
            return None
        stored = Identity.in_record(record)
        named = identity(config, stored.settings["data"])
        if not stored.has_settings_of(Identity(named, other_defaults(named), stored.data)):
            return None
        found = stored_split(folder, config)
        if found is None:
            return None
        data, splits = found
        contents = checksum(data, Path(config.cache_dir).expanduser())
        # A record with no digest of its split gets the name that a command would now give these images.
        data_name = stored.settings["data"] if "split" in stored.data else name_of_data(data, splits)
        return _run(config, data, splits, folder, _identity(config, data_name, splits, contents))

    def _read(self, config: Config) -> ImageData:
        key = _data_key(config)
        if key not in self._data:
            try:
                self._data[key] = read_data(config)
            except UserError as error:
                self._data[key] = error
        data = self._data[key]
        if isinstance(data, UserError):
            raise data
        return data


def _identity(config: Config, data_name: str, splits: Splits, contents: str | None) -> Identity:
    named = identity(config, data_name)
    return Identity(named, other_defaults(named), {"checksum": contents, "split": splits.digest(), **splits.counts()})


def _run(config: Config, data: ImageData, splits: Splits, folder: RunFolder, wanted: Identity) -> Run:
    if not data.partial:
        return Run(config, data, splits, folder, wanted)
    warning = f"This copy of {config.dataset.name} is not the official one, so the run is not the paper's."
    config = replace(config, protocol=config.protocol.replace("paper", "reduced"))
    return Run(config, data, splits, folder, wanted, (warning,))


def _reading(dataset: DatasetConfig) -> tuple[Any, ...]:
    """Returns the keys that say how the files are read, not all of which are among the settings."""
    return dataset._target_, dataset.arguments, dataset.classes, dataset.skip_broken, dataset.unseen_classes


def _data_key(config: Config) -> str:
    return repr((config.data_dir, _reading(config.dataset)))
