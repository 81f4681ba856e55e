"""CUB-200-2011 (Wah et al., 2011), with the first half of the species to train and the second to test."""

import re
from pathlib import Path

from seqdraw.data.disk.downloads import download
from seqdraw.data.disk.hosts import Link
from seqdraw.data.disk.index_files import by_key, listed_path, numbered_rows
from seqdraw.data.disk.listing import Entry, class_entries, file_split, left_out, subfolders
from seqdraw.data.disk.sources import locate, not_found
from seqdraw.data.hold_out import halve_classes
from seqdraw.data.images import ImageData
from seqdraw.data.phrases import counted, some
from seqdraw.errors import UserError

_ARCHIVE, _MD5, _GIGABYTES = "CUB_200_2011.tgz", "97eceeb196236b17998738112f37df78", 1.2
SOURCES = (
    Link(f"https://data.caltech.edu/records/65de6-vp158/files/{_ARCHIVE}?download=1", _ARCHIVE, _MD5),
    Link(f"https://s3.amazonaws.com/fast-ai-imageclas/{_ARCHIVE}", _ARCHIVE, _MD5),
)
_CONTENTS = (r"(^|/)\d{3}\.[^/]*/",)


def read_cub(data_dir: Path, cache_dir: Path) -> ImageData:
    def find(place: Path) -> Path | None:
        return locate(place, cache_dir, ("cub", "bird"), lambda folder: bool(_species(folder)), _CONTENTS)

    missing = not_found("CUB-200-2011", data_dir, f"{_ARCHIVE} or its folder, with images/001.<name>/")
    root = find(data_dir) or find(download(missing, _GIGABYTES, SOURCES, cache_dir) / _ARCHIVE)
    if root is None:
        raise missing
    species = _species(root)
    images = species[0][0].parent
    if (root / "images.txt").is_file() and (root / "image_class_labels.txt").is_file():
        entries, notes = _listed_entries(root, species)
        why = "not in images.txt"
    else:
        entries, notes, why = class_entries(species, images), [], "not in a species' folder"
    names = {number: folder.name for folder, number in species}
    return ImageData(
        *halve_classes(file_split(images, entries)),
        official_sizes=(5864, 5924),
        class_names=tuple(names.get(label, str(label)) for label in sorted({label for _, label in entries})),
        notes=(*notes, *left_out(images, (path for path, _ in entries), why)),
        origins=(f"the first half of the species in {images}", "the second half"),
    )


def _species(root: Path) -> list[tuple[Path, int]]:
    folders = subfolders(root / "images" if (root / "images").is_dir() else root)
    return [(folder, int(folder.name[:3])) for folder in folders if re.match(r"\d{3}\.", folder.name)]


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
