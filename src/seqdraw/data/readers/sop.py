"""Stanford Online Products (Song et al., 2016), whose two lists have no class in common."""

from pathlib import Path

import numpy as np

from seqdraw.data.disk.index_files import by_key, listed_path, numbered_rows
from seqdraw.data.disk.listing import file_split, left_out
from seqdraw.data.disk.sources import locate, not_found
from seqdraw.data.images import ImageData, Split
from seqdraw.data.phrases import counted
from seqdraw.errors import UserError

_LISTS = ("Ebay_train.txt", "Ebay_test.txt")
_FORM = "image_id class_id super_class_id path"
# Each image's class and line.
_Listed = dict[str, tuple[int, int]]


def read_sop(data_dir: Path, cache_dir: Path) -> ImageData:
    root = locate(data_dir, cache_dir, ("sop", "product", "ebay"), lambda folder: _lists(folder) is not None, _LISTS)
    if root is None or (lists := _lists(root)) is None:
        expected = "Stanford_Online_Products.zip or its folder, with Ebay_train.txt and Ebay_test.txt"
        raise not_found("Stanford Online Products", data_dir, expected)
    prefix = "images/" if (root / "images").is_dir() else ""
    listed, notes = [], []
    for file in (lists / name for name in _LISTS):
        rows = numbered_rows(file, _FORM, lambda row: (prefix + listed_path(row[3]), int(row[1])), "image_id")
        listed.append(by_key(file, rows))
        if repeats := [line for line, (path, _) in rows.items() if listed[-1][path][1] != line]:
            notes.append(f"Left out {counted(len(repeats), 'repeated row')} of {file}, from line {repeats[0]} on.")
    _refuse_overlap(lists, *listed)
    train, test = (file_split(root, [(path, label) for path, (label, _) in images.items()]) for images in listed)
    classes = np.unique(np.concatenate([train.labels, test.labels]))
    train, test = (Split(split.images, np.searchsorted(classes, split.labels)) for split in (train, test))
    return ImageData(
        train,
        test,
        len(classes),
        official_sizes=(59_551, 60_502),
        class_names=tuple(map(str, classes)),
        notes=(*notes, *left_out(root, [*listed[0], *listed[1]], "in neither list", others=False)),
        origins=(str(lists / _LISTS[0]), str(lists / _LISTS[1])),
    )


def _refuse_overlap(lists: Path, train: _Listed, test: _Listed) -> None:
    class_lines = dict(reversed(train.values()))
    for path, (label, line) in test.items():
        if path in train or label in class_lines:
            shared, other = (path, train[path][1]) if path in train else (f"class {label}", class_lines[label])
            raise UserError(
                f"{lists / _LISTS[1]}, line {line}: {shared} is also in {_LISTS[0]}, line {other}. "
                "The lists must share no image and no class: restore them from the archive."
            )


def _lists(root: Path) -> Path | None:
    for folder in (root, root / "Info_Files"):
        if (folder / "Ebay_train.txt").is_file() and (folder / "Ebay_test.txt").is_file():
            return folder
    return None
