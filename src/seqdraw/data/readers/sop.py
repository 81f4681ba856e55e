"""Stanford Online Products (Song et al., 2016), whose two lists have no class in common."""

from pathlib import Path

import numpy as np

from seqdraw.data.images import ImageData, Split
from seqdraw.data.index_files import listed_path, read_rows
from seqdraw.data.listing import file_split
from seqdraw.data.sources import locate, not_found


def read_sop(data_dir: Path, cache_dir: Path) -> ImageData:
    root = locate(data_dir, cache_dir, ("sop", "product", "ebay"), lambda folder: _lists(folder) is not None)
    if root is None or (lists := _lists(root)) is None:
        expected = "Stanford_Online_Products.zip or its folder, with Ebay_train.txt and Ebay_test.txt"
        raise not_found("Stanford Online Products", data_dir, expected)
    prefix = "images/" if (root / "images").is_dir() else ""

    def read(name: str) -> Split:
        form = "image_id class_id super_class_id path"
        rows = read_rows(lists / name, form, lambda row: (prefix + listed_path(row[3]), int(row[1])), "image_id")
        return file_split(root, list(dict.fromkeys(rows)))

    train, test = read("Ebay_train.txt"), read("Ebay_test.txt")
    classes = np.unique(np.concatenate([train.labels, test.labels]))
    train, test = (Split(split.images, np.searchsorted(classes, split.labels)) for split in (train, test))
    return ImageData(train, test, len(classes), official_sizes=(59_551, 60_502))


def _lists(root: Path) -> Path | None:
    for folder in (root, root / "Info_Files"):
        if (folder / "Ebay_train.txt").is_file() and (folder / "Ebay_test.txt").is_file():
            return folder
    return None
