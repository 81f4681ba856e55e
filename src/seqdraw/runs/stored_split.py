"""Gives a stored run the images and the split that it trained on, whatever its command would read today."""

from contextlib import suppress
from pathlib import Path

from seqdraw.config.schema import Config
from seqdraw.data.disk.changes import checksum
from seqdraw.data.images import ImageData
from seqdraw.data.splits import Splits
from seqdraw.errors import UserError
from seqdraw.migrate.noise_matrices import with_matrix_in_utf_8
from seqdraw.migrate.records import Record
from seqdraw.migrate.splits import rebuilt_split
from seqdraw.runs.folder import RunFolder
from seqdraw.runs.reading import read_data, split_data
from seqdraw.runs.recorded_images import IMAGES_FILE, restore_images, with_paths_in


def stored_split(folder: RunFolder, config: Config) -> tuple[ImageData, Splits] | None:
    """Returns None if an image that the run read has changed or is gone."""
    record = folder.read("run.json")
    if record is None:
        return None
    with with_matrix_in_utf_8(config) as readable:
        return _split_of(folder, record, readable)


def _split_of(folder: RunFolder, record: Record, config: Config) -> tuple[ImageData, Splits] | None:
    recorded = record["provenance"]["data"]
    data_dir, cache_dir = Path(config.data_dir).expanduser(), Path(config.cache_dir).expanduser()

    def is_unchanged(data: ImageData) -> bool:
        if data.fingerprint != recorded["fingerprint"]:
            return False
        return recorded.get("checksum") in (None, checksum(data, cache_dir))

    images = folder.read(IMAGES_FILE)
    if images is not None:
        data, splits = restore_images(images, data_dir)
        if is_unchanged(data):
            return data, splits
    with suppress(UserError):
        data = read_data(config)
        if images is not None:  # They may have other paths by now, as after a class was renamed.
            data, splits = restore_images(with_paths_in(data, images, cache_dir), data_dir)
        else:
            splits = split_data(config, data)
        if is_unchanged(data) and splits.digest() == recorded.get("split"):
            return data, splits
    return rebuilt_split(config, record)
