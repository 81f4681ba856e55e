"""Reads and splits the data that a config names."""

from collections.abc import Callable
from pathlib import Path

from seqdraw.config.checks import refuse_what_needs_validation
from seqdraw.config.instantiate import prepare
from seqdraw.config.schema import Config
from seqdraw.data.decode import refuse_missing, without_broken
from seqdraw.data.disk.purpose import apart_from, reading_for
from seqdraw.data.images import ImageData
from seqdraw.data.leaks import without_leaks
from seqdraw.data.listed import with_listed_classes
from seqdraw.data.splits import Splits
from seqdraw.data.survey import with_rendering
from seqdraw.errors import UserError
from seqdraw.runs.name import reads_own_images
from seqdraw.tasks.label_noise import with_noise
from seqdraw.tasks.task import make_task


def reader_of(config: Config) -> Callable[[], ImageData]:
    dataset = config.dataset
    options = {"_target_": dataset._target_, "name": dataset.name} | dataset.arguments
    return prepare("dataset", options, Path(config.data_dir).expanduser(), Path(config.cache_dir).expanduser())


def read_data(config: Config) -> ImageData:
    data = read_unrendered(config)
    return with_rendering(data, Path(config.cache_dir).expanduser()) if reads_own_images(config) else data


def read_unrendered(config: Config) -> ImageData:
    with reading_for(dry_run=config.dry_run, fetch=config.fetch), apart_from(_outputs(config)):
        data = reader_of(config)()
    if config.dataset.classes:
        data = with_listed_classes(data, config.dataset.classes, Path(config.data_dir).expanduser())
    if config.dataset.skip_broken:
        data = without_broken(data, Path(config.cache_dir).expanduser())
    refuse_missing(data)
    if len(data.train) < 2 or not (len(data.test) or data.is_untested):
        raise UserError(
            f"{config.data_dir} has {len(data.train)} training and {len(data.test)} test images. Check data_dir."
        )
    return data


def _outputs(config: Config) -> list[Path]:
    """Returns the folders that seqdraw writes to, whose pictures must not be taken for a user's own."""
    if not reads_own_images(config):
        return []
    outputs = {key: Path(getattr(config, key)).expanduser() for key in ("out_dir", "cache_dir")}
    for key, folder in outputs.items():
        if folder.resolve() == Path(config.data_dir).expanduser().resolve():
            raise UserError(
                f"{key} is data_dir itself, so what seqdraw writes would be read as data. Use another {key}."
            )
    return list(outputs.values())


def split_data(config: Config, data: ImageData) -> Splits:
    """Returns the numbers of the images in each role, with their labels after any noise."""
    splits = without_leaks(data, make_task(config).split(data))
    if splits.validation is None:
        refuse_what_needs_validation(config)
    return with_noise(config, data, splits)
