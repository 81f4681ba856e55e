"""The ways in which earlier releases read a user's images."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from seqdraw.config.schema import Config
from seqdraw.data.decode import without_broken
from seqdraw.data.disk.listing import class_entries, file_split, subfolders
from seqdraw.data.hold_out import hold_out_images
from seqdraw.data.images import ImageData, ImageFiles, Split
from seqdraw.data.phrases import some
from seqdraw.data.readers.own.folder import top_folder
from seqdraw.data.readers.own.labelled import BY_CONTENT, MADE_SPLIT, TEST_SHARE
from seqdraw.data.readers.own.layout import Tree
from seqdraw.errors import Ambiguous, UserError
from seqdraw.runs.name import reads_own_images
from seqdraw.runs.reading import read_unrendered

# Up to version 0.2, a table or a list that was not UTF-8 was read as one of these. Latin-1 has no undefined byte.
_GUESSED_ENCODINGS = ("utf-16", "cp1252", "latin-1")


def as_version_0_2(config: Config) -> Iterator[ImageData]:
    for decoded in _decodings(config):
        with suppress(UserError):
            yield _read_literally(decoded)


def as_version_0_1(config: Config) -> Iterator[ImageData]:
    """Yields the readings of 63f9ee9, and then that of 9302e3d."""
    if reads_own_images(config):
        for decoded in _decodings(config):
            yield from _own_images_in_version_0_1(decoded)
    yield from map(without_later_facts, as_version_0_2(config))


def _decodings(config: Config) -> list[Config]:
    if not reads_own_images(config):
        return [config]
    return [config, *(_with_arguments(config, {"encoding": encoding}) for encoding in _GUESSED_ENCODINGS)]


def _with_arguments(config: Config, arguments: dict[str, Any]) -> Config:
    return replace(config, dataset=replace(config.dataset, arguments=config.dataset.arguments | arguments))


def _read_literally(config: Config) -> ImageData:
    """Some tables that are refused as ambiguous were read as they stand."""
    try:
        return read_unrendered(config)
    except Ambiguous as ambiguity:
        return _read_literally(_with_arguments(config, ambiguity.literally))


def without_later_facts(data: ImageData) -> ImageData:
    """As 63f9ee9 saw it: with no validation images, copies, groups or gallery, and pooled for retrieval."""
    if data.validation is None and data.contents is None and data.groups is None and not data.keeps_split:
        return data
    later: dict[str, Any] = dict.fromkeys(("validation", "contents", "groups", "is_query", "is_gallery"))
    return replace(data, **later, keeps_split=False, origins=data.origins and data.origins[:2])


def _own_images_in_version_0_1(config: Config) -> Iterator[ImageData]:
    is_table = config.dataset._target_.endswith("read_table")
    # It took `#N/A` for a class, ignored a split column with a slip in it, and knew no folder of queries.
    lenient: dict[str, Any] = {"val": "none", "unlabelled": []} if is_table else {"val": "none"}
    last_resort = {"split_column": "none"} if is_table else {"test": "val"}
    attempts = [lenient]
    if all(config.dataset.arguments.get(key) is None for key in last_resort):
        attempts.append(lenient | last_resort)
    latest = None
    for arguments in attempts:
        with suppress(UserError):
            data = _read_literally(_with_arguments(config, arguments))
            latest = latest or data
            yield without_later_facts(data)
            yield from _parting_copies(data)
    if not is_table:
        with suppress(UserError):
            yield from _as_first_released(config, latest)


def _parting_copies(data: ImageData) -> Iterator[ImageData]:
    """63f9ee9 moved one image across the split that it made, in a very small set, and left its copies behind."""
    if not data.origins or not data.origins[1].endswith(BY_CONTENT) or data.contents is None:
        return
    pooled = data.train.join(data.test)
    assert isinstance(pooled.images, ImageFiles)
    # The order in which it listed them.
    listed = np.lexsort((data.contents.byteswap(), pooled.images.sizes, pooled.labels))
    pooled, keys = pooled.take(listed), data.contents[listed]
    held = keys < np.uint64(TEST_SHARE * 2**64)
    order = np.lexsort((keys, pooled.labels))
    highest = order[np.diff(pooled.labels[order], append=-1) != 0]
    held[highest] = False
    spare = np.setdiff1d(order, highest)
    if not held.any() and len(spare):
        held[spare[keys[spare].argmin()]] = True
    train, test = pooled.take(np.flatnonzero(~held)), pooled.take(np.flatnonzero(held))
    yield replace(without_later_facts(data), train=train, test=test)


def _as_first_released(config: Config, today: ImageData | None) -> Iterator[ImageData]:
    """9302e3d knew fewer names for splits, sorted class names as text, and tested on a seeded fifth of each class."""
    root = top_folder(Path(config.data_dir).expanduser(), Path(config.cache_dir).expanduser())
    inside = subfolders(root)
    while len(inside) == 1 and subfolders(inside[0]) and not inside[0].is_symlink():
        root = inside[0]
        inside = subfolders(root)
    parts = {folder.name.lower(): folder for folder in subfolders(root)}
    train = parts.get("train", root)
    tests = [parts[name] for name in ("test", "val", "valid", "validation") if name in parts and "train" in parts][:1]
    tree = Tree(root)
    train_classes, test_classes = tree.children(train), tree.children(tests[0]) if tests else {}
    unseen = sorted(test_classes.keys() - train_classes.keys())
    if len(train_classes) < 2 or (tests and not test_classes) or 0 < len(unseen) < len(test_classes):
        return
    arguments = config.dataset.arguments
    names_folders = arguments.get("train") is not None or arguments.get("test") is not None
    if names_folders or arguments.get("layout", "auto") != "auto":
        origins = (some([train]), some(tests) or MADE_SPLIT)
        if today is None or today.origins != origins:
            return
    names = (*sorted(train_classes), *unseen)
    numbers = {name: number for number, name in enumerate(names)}

    def read(classes: dict[str, Path]) -> Split:
        entries = class_entries(((folder, numbers[name]) for name, folder in classes.items()), root)
        return file_split(root, entries, upright=True)

    first, second = (
        (read(train_classes), read(test_classes)) if tests else hold_out_images(read(train_classes), 0.2, 0, "test")
    )
    origins = (str(train), str(tests[0]) if tests else "the same place: a fifth of each class")
    data = ImageData(first, second, len(names), class_names=names, origins=origins)
    yield without_broken(data, Path(config.cache_dir).expanduser()) if config.dataset.skip_broken else data


def first_release_class_names(config: Config, data: ImageData) -> tuple[str, ...] | None:
    """For a run of 9302e3d, which stored none, and whose images have changed since."""
    if config.dataset._target_ != "seqdraw.data.readers.read_folder":
        return data.class_names
    return next((earlier.class_names for earlier in _as_first_released(config, data)), None)
