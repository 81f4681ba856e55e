"""CUB-200-2011 (Wah et al., 2011), with the first half of the species to train and the second to test."""

import os
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

from seqdraw.data.disk.downloads import download
from seqdraw.data.disk.hosts import Link
from seqdraw.data.disk.index_files import by_key, listed_path, numbered_rows
from seqdraw.data.disk.listing import Entry, class_entries, file_split, images_under, left_out, subfolders
from seqdraw.data.disk.sources import locate, not_found
from seqdraw.data.hold_out import halve_classes
from seqdraw.data.images import ImageData
from seqdraw.data.phrases import counted, some
from seqdraw.data.readers.own.listed_files import same_content
from seqdraw.data.readers.own.names import split_role
from seqdraw.errors import UserError

_ARCHIVE, _MD5, _GIGABYTES = "CUB_200_2011.tgz", "97eceeb196236b17998738112f37df78", 1.2
SOURCES = (
    Link(f"https://data.caltech.edu/records/65de6-vp158/files/{_ARCHIVE}?download=1", _ARCHIVE, _MD5),
    Link(f"https://s3.amazonaws.com/fast-ai-imageclas/{_ARCHIVE}", _ARCHIVE, _MD5),
)
_CONTENTS = (r"(^|/)\d{3}\.[^/]*/",)


def read_cub(data_dir: Path, cache_dir: Path) -> ImageData:
    def find(place: Path) -> Path | None:
        return locate(place, cache_dir, ("cub", "bird"), lambda folder: bool(_image_folders(folder)), _CONTENTS)

    missing = not_found("CUB-200-2011", data_dir, f"{_ARCHIVE} or its folder, with images/001.<name>/")
    root = find(data_dir) or find(download(missing, _GIGABYTES, SOURCES, cache_dir) / _ARCHIVE)
    if root is None:
        raise missing
    folders = _image_folders(root)
    species = [one for folder in folders for one in _species(folder)]
    is_sorted = len(folders) > 1
    images = folders[0].parent if is_sorted else folders[0]
    notes: list[str] = []
    if is_sorted:
        entries = _pooled_entries(images, folders, species)
        why = "a repeat, or not in a species' folder"
    elif (root / "images.txt").is_file() and (root / "image_class_labels.txt").is_file():
        entries, notes = _listed_entries(root, species)
        why = "not in images.txt"
    else:
        entries, why = class_entries(species, images), "not in a species' folder"
    is_altered = is_sorted and not all(split_role(folder.name, strict=True) for folder in folders)
    if is_altered:
        notes.append("The folders' names say that these are not the official images.")
    names = {number: folder.name for folder, number in species}
    return ImageData(
        *halve_classes(file_split(images, entries)),
        official_sizes=(5864, 5924),
        class_names=tuple(names.get(label, str(label)) for label in sorted({label for _, label in entries})),
        notes=(*notes, *left_out(images, (path for path, _ in entries), why)),
        origins=(f"the first half of the species in {some(folders)}", "the second half"),
        altered=is_altered,
    )


def _species(parent: Path) -> list[tuple[Path, int]]:
    return [(folder, int(folder.name[:3])) for folder in subfolders(parent) if re.match(r"\d{3}\.", folder.name)]


def _has_birds(folder: Path) -> bool:
    """Other data sets in train/ and test/ number their classes in the same way, such as `001.Affenpinscher`."""
    return any(re.search("cub|bird|albatross", str(path.absolute()).lower()) for path, _ in _species(folder))


def _image_folders(root: Path) -> list[Path]:
    """The one folder of the species, or the splits into which people sort them for classification."""
    images = root / "images" if (root / "images").is_dir() else root
    species = _species(images)
    if any(any(images_under(folder, images)) for folder, _ in species):
        return [images]
    for parent in (root, images):  # Moving the images into the splits leaves empty folders behind.
        named = [folder for folder in subfolders(parent) if split_role(folder.name) and os.access(folder, os.R_OK)]
        splits = list(filter(_has_birds, named))
        plain = [folder for folder in splits if split_role(folder.name, strict=True)]
        if len(splits) > 1:
            return plain if len(plain) > 1 else splits
    return [images] if species else []


def _pooled_entries(parent: Path, splits: list[Path], species: list[tuple[Path, int]]) -> list[Entry]:
    """An image that lies in two splits under one name counts once."""
    roles = [split_role(folder.name) for folder in splits]
    if len(set(roles)) < len(roles):
        raise UserError(
            f"{parent} has several copies of one split: {some([folder.name for folder in splits], 6)}. "
            "Set data_dir to a folder that has one copy of each split, or links to them."
        )
    namesakes: dict[tuple[int, str], list[str]] = defaultdict(list)
    entries = []
    for path, label in class_entries(species, parent):
        others = namesakes[label, PurePosixPath(path).name]
        if not any(same_content(parent / path, parent / other) for other in others):
            others.append(path)
            entries.append((path, label))
    return entries


def _listed_entries(root: Path, species: list[tuple[Path, int]]) -> tuple[list[Entry], list[str]]:
    path_list, label_list = root / "images.txt", root / "image_class_labels.txt"
    paths = by_key(path_list, numbered_rows(path_list, "id path", lambda row: (int(row[0]), listed_path(row[1]))))
    labels = by_key(label_list, numbered_rows(label_list, "id class", lambda row: (int(row[0]), int(row[1]))))
    by_key(path_list, {line: (path, f"id {image}") for image, (path, line) in paths.items()})
    if unmatched := paths.keys() ^ labels.keys():
        image = min(unmatched)
        file, line, other = (
            (path_list, paths[image][1], label_list) if image in paths else (label_list, labels[image][1], path_list)
        )
        raise UserError(
            f"{file}, line {line}: image {image} is not in {other.name}. "
            "Restore both lists, or remove them to go by the folders."
        )
    numbers = {folder.name: number for folder, number in species}
    present = set(numbers.values())
    entries, absent, relabelled = [], [], []
    for image, (path, line) in paths.items():
        folder, (label, label_line) = path.split("/")[0], labels[image]
        if folder in numbers:
            entries.append((path, label))
            relabelled += [label_line] if label != numbers[folder] else []
        elif label in present:
            raise UserError(
                f"{path_list}, line {line}: {path!r} matches no folder, though species {label} is there. "
                "Mend that line or the folder's name."
            )
        else:  # A copy with fewer species often keeps the full lists.
            absent.append(line)
    notes = []
    if absent:
        notes.append(
            f"Left out {counted(len(absent), 'row')} of {path_list} whose species has no folder: line {some(absent)}."
        )
    if relabelled:
        notes.append(
            f"{label_list} overrules the folder of {counted(len(relabelled), 'image')}: line {some(relabelled)}."
        )
    return entries, notes
