"""Finds a stored run by the values that it recorded."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from seqdraw.config.instantiate import looked_up
from seqdraw.errors import UserError
from seqdraw.runs.defaults import is_built_in
from seqdraw.runs.folder import RunFolder
from seqdraw.runs.name import Settings, defaults_of, readable_name, run_name


class Identity(NamedTuple):
    """All that decides a run's result, as its `run.json` has it."""

    settings: Settings
    defaults: Settings  # of a user's and a library's classes, as their signatures gave them
    data: dict[str, Any]  # the images' checksum, the split's digest, and the number of images in each role

    @classmethod
    def in_record(cls, record: Mapping[str, Any]) -> "Identity":
        return cls(record["settings"], record["defaults"], record["provenance"]["data"])

    @property
    def todays_defaults(self) -> Settings:
        return defaults_of(self.settings) | self.defaults

    def changes(self, todays_defaults: Settings) -> str:
        """Returns the settings that are not at their default. A setting that is added later is not among them."""
        defaults = self.defaults | todays_defaults
        changed = {
            key: _class_name(value) if key.endswith("._target_") else value
            for key, value in (self.defaults | self.settings).items()
            if key not in defaults or value != defaults[key]
        }
        return json.dumps(changed, sort_keys=True)

    def has_settings_of(self, wanted: "Identity") -> bool:
        defaults = wanted.todays_defaults
        return self.changes(defaults) == wanted.changes(defaults) and self.has_classes_of(wanted)

    def has_classes_of(self, wanted: "Identity") -> bool:
        """For equal `changes`, which name our classes without their modules."""
        targets = {key: target for key, target in self.settings.items() if key.endswith("._target_")}
        return all(_is_same_class(target, wanted.settings.get(key, target)) for key, target in targets.items())

    def has_data_of(self, wanted: "Identity") -> bool:
        """A fact that one of the two lacks, such as the checksum of a very large data set, is not compared."""
        shared = [key for key, value in wanted.data.items() if value is not None and self.data.get(key) is not None]
        same_roles = ("queries" in self.data) == ("queries" in wanted.data)
        return same_roles and all(self.data[key] == wanted.data[key] for key in shared)


class RunIndex:
    """The runs in one `out_dir`. It lists the folder once, and reads only the records that may match."""

    def __init__(self, out_dir: Path) -> None:
        self._out_dir = out_dir
        self._records = cache(self._read_records)
        self._by_changes = cache(self._sort_by_changes)

    def folder_of(self, wanted: Identity) -> Path:
        """Returns the folder of the stored run with these values, or else that of a new run."""
        new = self._out_dir / run_name(*wanted)
        if new.exists():  # This also finds a run that began after the listing.
            return new
        defaults = wanted.todays_defaults
        by_changes = self._by_changes(_family(readable_name(wanted.settings)), json.dumps(defaults))
        for folder, stored in by_changes.get(wanted.changes(defaults), ()):
            if stored.has_classes_of(wanted) and stored.has_data_of(wanted):
                return folder
        return new

    @cached_property
    def _families(self) -> dict[str, list[Path]]:
        families = defaultdict(list)
        for folder in sorted(self._out_dir.glob("[!.]*")):
            families[_family(folder.name)].append(folder)
        return families

    def _read_records(self, family: str) -> list[tuple[Path, Identity]]:
        return [(folder, stored) for folder in self._families.get(family, ()) for stored in _recorded(folder)]

    def _sort_by_changes(self, family: str, defaults_as_json: str) -> dict[str, list[tuple[Path, Identity]]]:
        defaults, by_changes = json.loads(defaults_as_json), defaultdict(list)
        for folder, stored in self._records(family):
            by_changes[stored.changes(defaults)].append((folder, stored))
        return by_changes


def _recorded(folder: Path) -> Iterator[Identity]:
    with suppress(UserError, OSError, KeyError):  # A damaged record says nothing of its run.
        record = RunFolder(folder).read("run.json")
        if record:
            yield Identity.in_record(record)


def _family(name: str) -> str:
    """Returns the parts of a folder's name that no new setting changes: its data set, model, loss and seed."""
    parts = name.split("-")
    seeds = [part for part in parts if part.startswith("seed")]
    return "-".join([*parts[:3], *seeds[:1]])


def _class_name(target: str) -> str:
    return f"seqdraw.{target.rpartition('.')[2]}" if is_built_in(target) else target


def _is_same_class(stored: str, wanted: str) -> bool:
    """One of our classes stays the same when it moves to another module."""
    if stored == wanted:
        return True
    try:
        return looked_up(stored) is looked_up(wanted)
    except Exception:  # Hydra wraps whatever an import raises. Nothing is left at the stored place.
        return True
