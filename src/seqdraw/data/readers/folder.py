"""The user's own images, a folder per class."""

import unicodedata
from dataclasses import replace
from pathlib import Path

from seqdraw.data.images import ImageData, ImageFiles, Split
from seqdraw.data.listing import class_entries, file_split, images_under, subfolders
from seqdraw.data.sources import is_archive, not_found, unpacked
from seqdraw.data.splits import hold_out_images
from seqdraw.errors import UserError

TEST_SHARE = 0.2
_TEST_FOLDERS = ("test", "val", "valid", "validation")


def read_folder(data_dir: Path, cache_dir: Path) -> ImageData:
    """Tests on test/, else val/, else a fixed fifth of each class. Class numbers come from training."""
    root = _root(data_dir, cache_dir)
    parts = {folder.name.lower(): folder for folder in subfolders(root)}
    train_classes = _classes(parts.get("train", root))
    if len(train_classes) < 2:
        raise not_found("folders of images", data_dir, "two or more <class>/ folders, alone or under train/")
    test_folder = next((parts[name] for name in _TEST_FOLDERS if name in parts), None) if "train" in parts else None
    test_classes = _classes(test_folder) if test_folder else {}
    if test_folder and not test_classes:
        raise UserError(f"{test_folder} has no <class>/ folders of images. Sort its images by class, or move it away.")
    unseen = [name for name in test_classes if name not in train_classes]
    # With no class in common, the folders are a retrieval split.
    if 0 < len(unseen) < len(test_classes):
        raise UserError(f"{test_classes[unseen[0]]} is not a training class. Add it to train/, or remove it.")
    numbers = {name: number for number, name in enumerate([*train_classes, *unseen])}

    def read(classes: dict[str, Path]) -> Split:
        split = file_split(root, class_entries(((folder, numbers[name]) for name, folder in classes.items()), root))
        assert isinstance(split.images, ImageFiles)
        return Split(replace(split.images, upright=True), split.labels)

    if test_classes:
        return ImageData(read(train_classes), read(test_classes), len(numbers))
    return ImageData(*hold_out_images(read(train_classes), TEST_SHARE, 0, "test"), len(numbers))


def _root(data_dir: Path, cache_dir: Path) -> Path:
    """Steps into an archive, and into folders that only wrap one other."""
    root = data_dir
    archives = [data_dir] if data_dir.is_file() else [] if subfolders(data_dir) else sorted(data_dir.glob("*"))
    if len(archives := list(filter(is_archive, archives))) == 1:
        root = unpacked(archives[0], cache_dir)
    while len(inside := subfolders(root)) == 1 and subfolders(inside[0]) and not inside[0].is_symlink():
        root = inside[0]
    return root


def _classes(parent: Path) -> dict[str, Path]:
    # macOS and other systems spell accents with different code points.
    named = {unicodedata.normalize("NFC", folder.name): folder for folder in subfolders(parent)}
    return {name: named[name] for name in sorted(named) if any(images_under(named[name], parent))}
