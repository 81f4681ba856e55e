"""Cars196 (Krause et al., 2013): all images pooled, the first half of the models to train."""

import re
from pathlib import Path

import numpy as np

from seqdraw.data.decode import image_size
from seqdraw.data.disk.index_files import read_names, read_records
from seqdraw.data.disk.listing import Entry, class_entries, file_split, left_out, subfolders
from seqdraw.data.disk.sources import locate, not_found
from seqdraw.data.hold_out import halve_classes
from seqdraw.data.images import ImageData, ImageFiles, Split
from seqdraw.errors import UserError

_TEST_LABELS = "cars_test_annos_withlabels.mat"
_SAMPLED = 32
_CONTENTS = (r"(^|/)(car_ims|cars_train)/|\D(19|20)\d\d/",)


def read_cars(data_dir: Path, cache_dir: Path) -> ImageData:
    root = locate(data_dir, cache_dir, ("car",), _holds_cars, _CONTENTS)
    if root is None:
        expected = f"car_ims/ with cars_annos.mat, or cars_train/ and cars_test/ with devkit/ and {_TEST_LABELS}"
        raise not_found("Cars196", data_dir, expected)
    if (root / "car_ims").is_dir() and (root / "cars_annos.mat").is_file():
        records = read_records(root / "cars_annos.mat", "annotations", "relative_im_path", "class")
        entries = [(f"{_innermost(root, 'car_ims')}/{Path(path).name}", int(label)) for path, label in records]
        _refuse_repeats(root / "cars_annos.mat", entries)
        names = dict(enumerate(read_names(root / "cars_annos.mat", "class_names"), 1))
    elif (root / "cars_train").is_dir():
        entries, meta = _devkit_entries(root), _devkit_file(root, "cars_meta.mat")
        names = dict(enumerate(read_names(meta, "class_names") if meta else [], 1))
    elif (root / "car_ims").is_dir():
        raise UserError(f"{root} has car_ims/ but no labels. Put cars_annos.mat beside it.")
    else:
        entries, names = _folder_entries(root)
    train, test, classes = halve_classes(file_split(root, entries))
    (train, first), (test, second) = _renumbered(train), _renumbered(test)
    present = sorted({label for _, label in entries})
    notes = left_out(root, (path for path, _ in entries), "without a label", others=False)
    size = _common_size(train)
    if size:
        notes.append("The images are all {} x {} pixels, so they are not the official ones.".format(*size))
    return ImageData(
        train,
        test,
        classes,
        official_sizes=(8054, 8131),
        class_names=tuple(names.get(present[label], str(present[label])) for label in [*first, *second]),
        notes=tuple(notes),
        origins=(f"the first half of the models in {root}", "the second half"),
        altered=size is not None,
    )


def _common_size(split: Split) -> tuple[int, int] | None:
    """Some copies are cropped to the car and squashed to one size. The official photos have many sizes."""
    assert isinstance(split.images, ImageFiles)
    sizes = {image_size(split.images.location(index)) for index in range(0, len(split), len(split) // _SAMPLED + 1)}
    return sizes.pop() if len(sizes) == 1 else None


def _renumbered(half: Split) -> tuple[Split, list[int]]:
    """Sorted names give the official halves, but not the official numbers. So go by the files' sizes.

    Also gives the former labels, in their new order.
    """
    assert isinstance(half.images, ImageFiles)
    sizes, classes = half.images.sizes, np.unique(half.labels)
    order = sorted(classes, key=lambda label: sizes[half.labels == label].tolist())
    labels = classes[np.argsort(order)][np.searchsorted(classes, half.labels)]
    return Split(half.images, labels).take(np.argsort(labels, kind="stable")), order


def _refuse_repeats(annotations: Path, entries: list[Entry]) -> None:
    seen: dict[str, int] = {}
    for record, (path, _) in enumerate(entries, 1):
        if seen.setdefault(path, record) != record:
            raise UserError(f"{annotations} has {path} in records {seen[path]} and {record}. Get it again.")


def _holds_cars(folder: Path) -> bool:
    if folder.name in ("car_ims", "cars_train"):  # The outer of two nested folders.
        return False
    return (folder / "car_ims").is_dir() or (folder / "cars_train").is_dir() or bool(_model_folders(folder))


def _innermost(root: Path, name: str) -> str:
    return f"{name}/{name}" if (root / name / name).is_dir() else name


def _devkit_file(root: Path, name: str) -> Path | None:
    places = (root, root / "devkit", root / "car_devkit", root / "car_devkit" / "devkit")
    return next((place / name for place in places if (place / name).is_file()), None)


def _devkit_entries(root: Path) -> list[Entry]:
    entries = []
    for images, name in (("cars_train", "cars_train_annos.mat"), ("cars_test", _TEST_LABELS)):
        if (labels := _devkit_file(root, name)) is None:
            raise UserError(
                f"{root} has no labels for {images}/. Put {name} in it or in its devkit/; the test images need "
                f"{_TEST_LABELS}. cars_annos.mat cannot stand in: it numbers the images differently."
            )
        folder = _innermost(root, images)
        records = read_records(labels, "annotations", "fname", "class")
        listed = [(f"{folder}/{file}", int(label)) for file, label in records]
        _refuse_repeats(labels, listed)
        entries += listed
    return entries


def _model_folders(root: Path) -> list[tuple[Path, str]]:
    """Each class folder and its name. A class's name ends in a year."""
    found = []
    for parent in ("images", "train", "test"):
        for folder in subfolders(root / parent):
            # The slash in "Ram C/V Cargo Van Minivan 2012" makes two folders in some copies.
            split_name = re.fullmatch(r"ram.c", folder.name, re.IGNORECASE)
            models = subfolders(folder) if split_name else [folder]
            for model in models:
                found.append((model, model.relative_to(root / parent).as_posix().replace("_", " ")))
    return found if any(re.search(r"\D(19|20)\d\d$", name) for _, name in found) else []


def _folder_entries(root: Path) -> tuple[list[Entry], dict[int, str]]:
    models = [(folder, re.sub(r"^(Ram C).{0,3}?V\b", r"\1/V", name)) for folder, name in _model_folders(root)]
    numbers = {name: number for number, name in enumerate(sorted({name for _, name in models}))}
    return class_entries(((folder, numbers[name]) for folder, name in models), root), dict(enumerate(numbers))
