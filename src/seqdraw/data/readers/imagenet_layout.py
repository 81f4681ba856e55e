"""Finds which folders or archives of a copy of ImageNet hold its training images, and which its validation images."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from seqdraw.data.disk.archives import is_archive
from seqdraw.data.disk.listing import is_clutter, is_image, subfolders
from seqdraw.data.phrases import some
from seqdraw.data.readers.imagenet_labels import WORDNET_ID, id_in_name
from seqdraw.data.readers.imagenet_tars import loose_tars
from seqdraw.data.readers.own.names import split_role
from seqdraw.errors import UserError

VALIDATION_PREFIX = "ILSVRC2012_val_"
# Words in a folder's name that do not tell of changed images, as `blurred` or `resized` would.
_NEUTRAL_WORDS = re.compile(r"ilsvrc|imagenet|1k|cls|loc|part|(?<=\.)x", re.IGNORECASE)


class Sources(NamedTuple):
    folder: Path  # that holds them
    train: list[Path]  # pooled
    val: list[Path]

    @property
    def are_altered(self) -> bool:
        """Whether a name, such as the makers' train_blurred, says that the images are not the official ones."""
        named = [path for path in (*self.train, *self.val) if path.is_dir() and path != self.folder]
        return not all(split_role(_NEUTRAL_WORDS.sub("", path.name), strict=True) for path in named)


def holds_usual_names(folder: Path) -> bool:
    """Whether it has class folders under the official names, or one of the official archives."""
    has_both = any(map(_has_usual_splits, _places(folder)))
    return bool(has_both or official_archive(folder, "train") or official_archive(folder, "val"))


def holds_both_splits(folder: Path) -> bool:
    return any(found.train and found.val for found in map(_sources_in, _places(folder)))


def find_sources(root: Path) -> Sources:
    usual = list(filter(_has_usual_splits, _places(root)))
    found = [_sources_in(place) for place in usual or _places(root)]
    sources = next((one for one in found if one.train and one.val), found[0])
    for name, paths in (("train", sources.train), ("val", sources.val)):
        if not paths:
            raise UserError(f"{root} has no {name} images of ImageNet. Put ILSVRC2012_img_{name}.tar or {name}/ there.")
    # Parts of one split differ only in a number, as train.X1 and train.X2 do.
    train_kinds = {re.sub(r"\d+", "", path.name) for path in sources.train}
    for paths, kinds in ((sources.train, len(train_kinds)), (sources.val, len(sources.val))):
        if kinds > 1:
            raise UserError(
                f"{sources.folder} has several copies of one split: {some([path.name for path in paths])}. "
                "Set data_dir to a folder that has one copy of each split, or links to them, named train and val."
            )
    return sources


def official_archive(folder: Path, split: str) -> Path | None:
    return next(filter(is_archive, sorted(folder.glob(f"*img_{split}.tar"))), None)


def class_folders(parent: Path) -> list[Path]:
    return [folder for folder in subfolders(parent) if WORDNET_ID.fullmatch(folder.name)]


def loose_images(folder: Path) -> Iterator[str]:
    """The names of the images that lie directly in it."""
    if folder.is_dir():
        with os.scandir(folder) as entries:
            yield from (entry.name for entry in entries if is_image(entry.name) and not is_clutter(entry.name))


def training_id(name: str) -> str:
    """The class in a loose training image's name. Empty for any other image."""
    return "" if name.startswith(VALIDATION_PREFIX) else id_in_name(name)


def _places(root: Path) -> list[Path]:
    return [root, root / "Data" / "CLS-LOC", root / "ILSVRC" / "Data" / "CLS-LOC"]


def _sources_in(folder: Path) -> Sources:
    """The official names win. Then come others that tell the split, and last a folder with all images loose in it."""
    train, val = _usual_train(folder), _usual_val(folder)
    if not train:
        train = [path for path in _named_as(folder, "train") if _has_classes(path) or _has_loose_training(path)]
        train = [path for path in train if path.name == "train"] or train
    val = val or [path for path in _named_as(folder, "val") if any(path.iterdir())]
    if not train and _has_loose_training(folder):
        train = [folder]
        if not val and any(name.startswith(VALIDATION_PREFIX) for name in loose_images(folder)):
            val = [folder]
    return Sources(folder, train, val)


def _named_as(folder: Path, role: str) -> list[Path]:
    return [path for path in subfolders(folder) if split_role(path.name) == role and os.access(path, os.R_OK)]


def _has_classes(folder: Path) -> bool:
    return bool(class_folders(folder) or loose_tars(folder))


def _has_loose_training(folder: Path) -> bool:
    return any(map(training_id, loose_images(folder)))


def _has_usual_splits(folder: Path) -> bool:
    return bool(_usual_val(folder) and _usual_train(folder))


def _usual_train(folder: Path) -> list[Path]:
    found = next(filter(_has_classes, (folder / "train", folder / "ILSVRC2012_img_train")), None)
    found = found or official_archive(folder, "train")
    return [found] if found else []


def _usual_val(folder: Path) -> list[Path]:
    filled = (val for val in (folder / "val", folder / "ILSVRC2012_img_val") if val.is_dir() and any(val.iterdir()))
    found = next(filled, None) or official_archive(folder, "val")
    return [found] if found else []
