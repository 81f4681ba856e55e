"""Rebuilds the split of a run of format 1, which recorded a digest of its images and not the images."""

from contextlib import suppress
from pathlib import Path

from seqdraw.config.schema import Config
from seqdraw.data.disk.changes import checksum
from seqdraw.data.images import ImageData
from seqdraw.data.splits import Splits
from seqdraw.errors import UserError
from seqdraw.migrate.readings import as_version_0_1, as_version_0_2
from seqdraw.migrate.records import Record, is_from_version_0_1
from seqdraw.runs.name import name_of_data
from seqdraw.tasks.label_noise import with_noise
from seqdraw.tasks.task import make_task


def rebuilt_split(config: Config, record: Record) -> tuple[ImageData, Splits] | None:
    """Tries each way in which the run's release may have read the files. Returns None if they have changed."""
    recorded = record["provenance"]["data"]
    if "split" in recorded:  # It has been rewritten in format 2, with its images.
        return None
    for data in as_version_0_1(config) if is_from_version_0_1(record) else as_version_0_2(config):
        if data.fingerprint != recorded["fingerprint"]:
            continue
        if recorded.get("checksum") not in (None, checksum(data, Path(config.cache_dir).expanduser())):
            continue
        with suppress(UserError):
            splits = with_noise(config, data, make_task(config).split(data))  # Copies stayed where they were.
            if _is_the_recorded_split(data, splits, record):
                return data, splits
    return None


def _is_the_recorded_split(data: ImageData, splits: Splits, record: Record) -> bool:
    name, recorded = record["settings"]["data"], record["provenance"]["data"]
    if name != data.fingerprint:
        return name == name_of_data(data, splits)
    # The name has no digest of the split, so the counts must tell. A task builder's run counted the whole data set.
    counts = {key: recorded[key] for key in ("train", "validation", "test", "queries", "gallery") if key in recorded}
    return counts in ({}, splits.counts(), {"train": len(data.train), "test": len(data.test)})
