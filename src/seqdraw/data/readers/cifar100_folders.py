"""CIFAR-100 saved as image files: train/<class>/ and test/<class>/, perhaps with the superclass in between."""

import os
import re
from pathlib import Path

import numpy as np

from seqdraw.data.decode import decode
from seqdraw.data.disk.listing import images_under, subfolders
from seqdraw.data.images import Array
from seqdraw.data.readers.cifar100_classes import NAMES
from seqdraw.data.readers.own.names import split_role
from seqdraw.errors import UserError

CONTENTS = (r"(?i)(^|/)train[^/]*/(.*/)?(apple|0*0)/", r"(?i)(^|/)train[^/]*/(.*/)?(worm|0*99)/")
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".gif")
# Hugging Face's list of the classes has `cra` for the crab, and so have the folders that are made from it.
_LABELS = {name: label for label, name in enumerate(NAMES)} | {"cra": NAMES.index("crab")}
_SIDE = 32


def split_folders(root: Path) -> dict[str, Path]:
    """The "train" and the "test" folder, or nothing if `root` is not such a copy. Some call the test set val."""
    by_role = {
        split_role(folder.name, strict=True): folder for folder in subfolders(root) if os.access(folder, os.R_OK)
    }
    train, test = by_role.get("train"), by_role.get("test") or by_role.get("val")
    if not (train and test and _has_most_classes(train)):
        return {}
    if "test" in by_role and "val" in by_role:
        raise UserError(
            f"{root} has {by_role['val'].name}/ beside {test.name}/, so its splits are not CIFAR-100's. "
            "Move each image back to the split that it came from, or read these splits with dataset=folder."
        )
    return {"train": train, "test": test}


def labelled_files(folder: Path) -> list[tuple[Path, int]]:
    """Each image of a split, with the label of the folder that holds it."""
    files = []
    for file in (folder / path for path in images_under(folder, folder)):
        label = _label(file.parent.name)
        if label is None:
            raise UserError(f"{file} lies in no folder of a CIFAR-100 class. Rename its folder, or move it away.")
        files.append((file, label))
    if not files:
        raise UserError(f"{folder} has no images. Restore it.")
    return files


def pixels_of(files: list[tuple[Path, int]]) -> tuple[Array, Array]:
    """The images, of shape (count, 32, 32, 3), and their labels."""
    images = np.empty((len(files), _SIDE, _SIDE, 3), np.uint8)
    for row, (file, _) in enumerate(files):
        try:
            image = decode(file)
        except UserError:
            raise UserError(f"Cannot read the image {file}. Get it again, or move it away.") from None
        if image.size != (_SIDE, _SIDE):
            raise UserError(f"{file} is not {_SIDE} x {_SIDE} pixels, as CIFAR-100's images are. Use dataset=folder.")
        images[row] = np.asarray(image)
    return images, np.array([label for _, label in files], np.int64)


def is_lossy(files: list[tuple[Path, int]]) -> bool:
    return any(file.suffix.lower() in _LOSSY_SUFFIXES for file, _ in files)


def _label(name: str) -> int | None:
    if re.fullmatch(r"0*[0-9]{1,2}", name):
        return int(name)
    return _LABELS.get(re.sub(r"[ -]", "_", name.lower()))


def _has_most_classes(folder: Path) -> bool:
    """Any data set may number its classes, so numbers must be exactly 0 to 99, under a path that says CIFAR."""
    children = subfolders(folder)
    if len(children) > 2 * len(NAMES):
        return False
    for level in (children, [inner for child in children for inner in subfolders(child)]):
        labels = {_label(path.name) for path in level}
        named = {_label(path.name) for path in level if not path.name.isdigit()} - {None}
        is_numbered = labels == set(range(len(NAMES))) and "cifar" in str(folder.resolve()).lower()
        if 2 * len(named) > len(NAMES) or is_numbered:
            return True
    return False
