"""CIFAR saved as image files: train/<class>/ and test/<class>/, perhaps with the superclass in between."""

import os
import re
from pathlib import Path

import numpy as np

from seqdraw.data.decode import decode
from seqdraw.data.disk.listing import images_under, subfolders
from seqdraw.data.images import Array
from seqdraw.data.readers.own.names import split_role
from seqdraw.errors import UserError

_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".gif")
_SIDE = 32
Names = tuple[str, ...]  # of the classes, by label


def contents(names: Names) -> tuple[str, ...]:
    """Returns patterns for an archive's entries, of the first and of the last class."""
    return tuple(rf"(?i)(^|/)train[^/]*/(.*/)?({names[label]}|0*{label})/" for label in (0, len(names) - 1))


def split_folders(root: Path, names: Names) -> dict[str, Path]:
    """The "train" and the "test" folder, or nothing if `root` is not such a copy. Some call the test set val."""
    by_role = {
        split_role(folder.name, strict=True): folder for folder in subfolders(root) if os.access(folder, os.R_OK)
    }
    train, test = by_role.get("train"), by_role.get("test") or by_role.get("val")
    if not (train and test and _has_most_classes(train, names)):
        return {}
    if "test" in by_role and "val" in by_role:
        raise UserError(
            f"{root} has {by_role['val'].name}/ beside {test.name}/, so its splits are not CIFAR's. "
            "Move each image back to the split that it came from, or read these splits with dataset=folder."
        )
    return {"train": train, "test": test}


def labelled_files(folder: Path, names: Names) -> list[tuple[Path, int]]:
    """Each image of a split, with the label of the folder that holds it."""
    files = []
    for file in (folder / path for path in images_under(folder, folder)):
        label = _label(file.parent.name, names)
        if label is None:
            raise UserError(
                f"{file} lies in no folder of a CIFAR-{len(names)} class. Rename its folder, or move it away."
            )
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
            raise UserError(f"{file} is not {_SIDE} x {_SIDE} pixels, as CIFAR's images are. Use dataset=folder.")
        images[row] = np.asarray(image)
    return images, np.array([label for _, label in files], np.int64)


def is_lossy(files: list[tuple[Path, int]]) -> bool:
    return any(file.suffix.lower() in _LOSSY_SUFFIXES for file, _ in files)


def _label(folder_name: str, names: Names) -> int | None:
    if re.fullmatch(r"0*[0-9]{1,2}", folder_name):
        return int(folder_name) if int(folder_name) < len(names) else None
    name = re.sub(r"[ -]", "_", folder_name.lower())
    name = "crab" if name == "cra" else name  # As Hugging Face's list of the classes has it.
    return names.index(name) if name in names else None


def _has_most_classes(folder: Path, names: Names) -> bool:
    """Any data set may number its classes, so the numbers must be exactly CIFAR's, under a path that says CIFAR."""
    children = subfolders(folder)
    if len(children) > 2 * len(names):
        return False
    for level in (children, [inner for child in children for inner in subfolders(child)]):
        labels = {_label(path.name, names) for path in level}
        named = {_label(path.name, names) for path in level if not path.name.isdigit()} - {None}
        is_numbered = labels == set(range(len(names))) and "cifar" in str(folder.resolve()).lower()
        if 2 * len(named) > len(names) or is_numbered:
            return True
    return False
