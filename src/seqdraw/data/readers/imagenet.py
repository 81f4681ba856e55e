"""ImageNet-1K (Deng et al., 2009). Classes are the sorted WordNet ids."""

import re
from pathlib import Path

from seqdraw.data.images import ImageData, Split
from seqdraw.data.index_files import read_records, read_rows
from seqdraw.data.listing import cached_split, class_entries, file_split, images_under, subfolders
from seqdraw.data.sources import is_archive, locate, not_found, unpacked
from seqdraw.errors import UserError

_WORDNET_ID = re.compile(r"n\d{8}")


def read_imagenet(data_dir: Path, cache_dir: Path) -> ImageData:
    root = locate(data_dir, cache_dir, ("imagenet", "ilsvrc"), lambda folder: _image_root(folder) is not None)
    if root is None or (images := _image_root(root)) is None:
        raise not_found("ImageNet", data_dir, "train/<wnid>/ and val/, or Kaggle's ILSVRC/")
    train_folders = _class_folders(images / "train")
    numbers = {folder.name: number for number, folder in enumerate(train_folders)}

    def by_folder(folders: list[Path]) -> Split:
        labelled = [(folder, numbers[folder.name]) for folder in folders if folder.name in numbers]
        return file_split(images, class_entries(labelled, images))

    train = cached_split(images, cache_dir, train_folders, lambda: by_folder(train_folders))
    # The training folders decide the numbers, so the validation index watches their parent too.
    if val_folders := _class_folders(images / "val"):
        test = cached_split(images, cache_dir, [images / "train", *val_folders], lambda: by_folder(val_folders))
    else:
        labels = _label_files(root, cache_dir)
        watched = [images / "train", images / "val", *labels]
        test = cached_split(images, cache_dir, watched, lambda: _flat_val(images, labels, numbers))
    return ImageData(train, test, len(numbers), official_sizes=(1_281_167, 50_000))


def _class_folders(parent: Path) -> list[Path]:
    return [folder for folder in subfolders(parent) if _WORDNET_ID.fullmatch(folder.name)]


def _image_root(root: Path) -> Path | None:
    for folder in (root, root / "Data" / "CLS-LOC", root / "ILSVRC" / "Data" / "CLS-LOC"):
        if (folder / "val").is_dir() and _class_folders(folder / "train"):
            return folder
    return None


def _label_files(root: Path, cache_dir: Path) -> list[Path]:
    """Kaggle's solution file, or the devkit's ground truth and its table of classes."""
    root = root.absolute()
    places = [root, *root.parents[: 3 if root.name == "CLS-LOC" else 1]]
    for place in places:
        if (place / "LOC_val_solution.csv").is_file():
            return [place / "LOC_val_solution.csv"]
    for place in places:
        for devkit in sorted(place.glob("*devkit*")):
            folder = unpacked(devkit, cache_dir) if is_archive(devkit) else devkit
            for truth in folder.glob("**/ILSVRC2012_validation_ground_truth.txt"):
                if (truth.parent / "meta.mat").is_file():
                    return [truth, truth.parent / "meta.mat"]
    raise UserError(
        f"ImageNet's val/ under {root} has no class folders and no labels. "
        f"Put LOC_val_solution.csv or ILSVRC2012_devkit_t12 in {root}."
    )


def _flat_val(images: Path, labels: list[Path], numbers: dict[str, int]) -> Split:
    if len(labels) == 1:
        wordnet_ids = dict(read_rows(labels[0], "ImageId PredictionString", _solution_row, "ImageId"))
    else:
        # The devkit's numbers are not in the order of the sorted ids.
        synsets = dict(read_records(labels[1], "synsets", "ILSVRC2012_ID", "WNID"))
        truth = read_rows(labels[0], "class", lambda row: synsets[int(row[0])])
        wordnet_ids = {f"ILSVRC2012_val_{line:08d}": wordnet_id for line, wordnet_id in enumerate(truth, 1)}
    entries = []
    for path in images_under(images / "val", images):
        if Path(path).stem not in wordnet_ids:
            raise UserError(f"{labels[0]} has no label for {images / path}. Restore the list or remove the image.")
        if (wordnet_id := wordnet_ids[Path(path).stem]) in numbers:
            entries.append((path, numbers[wordnet_id]))
    return file_split(images, entries)


def _solution_row(row: list[str]) -> tuple[str, str]:
    if not _WORDNET_ID.fullmatch(wordnet_id := row[1].split()[0]):
        raise ValueError
    return row[0], wordnet_id
