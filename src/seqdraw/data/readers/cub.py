"""CUB-200-2011 (Wah et al., 2011), with the first half of the species to train and the second to test."""

import re
from pathlib import Path

from seqdraw.data.images import ImageData
from seqdraw.data.index_files import listed_path, read_rows
from seqdraw.data.listing import Entry, class_entries, file_split, subfolders
from seqdraw.data.sources import locate, not_found
from seqdraw.data.splits import halve_classes
from seqdraw.errors import UserError


def read_cub(data_dir: Path, cache_dir: Path) -> ImageData:
    root = locate(data_dir, cache_dir, ("cub", "bird"), lambda folder: bool(_species(folder)))
    if root is None:
        raise not_found("CUB-200-2011", data_dir, "CUB_200_2011.tgz or its folder, with images/001.<name>/")
    if (root / "images.txt").is_file() and (root / "image_class_labels.txt").is_file():
        entries = _listed_entries(root)
    else:
        entries = class_entries(_species(root), root)
    return ImageData(*halve_classes(file_split(root, entries)), official_sizes=(5864, 5924))


def _species(root: Path) -> list[tuple[Path, int]]:
    folders = subfolders(root / "images" if (root / "images").is_dir() else root)
    return [(folder, int(folder.name[:3])) for folder in folders if re.match(r"\d{3}\.", folder.name)]


def _listed_entries(root: Path) -> list[Entry]:
    paths = dict(read_rows(root / "images.txt", "id path", lambda row: (int(row[0]), listed_path(row[1]))))
    labels = dict(read_rows(root / "image_class_labels.txt", "id class", lambda row: (int(row[0]), int(row[1]))))
    if unmatched := paths.keys() ^ labels.keys():
        raise UserError(
            f"Image {min(unmatched)} is in only one of images.txt and image_class_labels.txt in {root}. "
            "Restore both, or remove them to go by the folders."
        )
    # A copy with fewer species often keeps the full lists.
    present = {folder.name for folder, _ in _species(root)}
    return [(f"images/{path}", labels[image]) for image, path in paths.items() if path.split("/")[0] in present]
