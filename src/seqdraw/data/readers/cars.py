"""Cars196 (Krause et al., 2013): all images pooled, the first half of the models to train."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from seqdraw.data.decode import image_size
from seqdraw.data.disk.downloads import download
from seqdraw.data.disk.hosts import HubFiles
from seqdraw.data.disk.index_files import read_names, read_records
from seqdraw.data.disk.listing import Entry, class_entries, file_split, left_out, subfolders
from seqdraw.data.disk.shard_formats import Sample, class_number, parquet_rows, preview
from seqdraw.data.disk.shard_sets import PARQUET, ShardSet
from seqdraw.data.disk.shards import lost_names, unpack
from seqdraw.data.disk.sources import locate, locate_shards, not_found
from seqdraw.data.hold_out import halve_classes
from seqdraw.data.images import ImageData, ImageFiles, Split
from seqdraw.errors import UserError

_SHA256 = {
    "data/train-00000-of-00002.parquet": ("b35f21fdeda40973f3b3e1d17bd7a0d2baf8ef249777fc0a0ea7c33c63fa718e",),
    "data/train-00001-of-00002.parquet": ("b8fc512aac709672c09f17a1b5ee7ae47585894ca52be753cd4e3af726fdef77",),
    "data/test-00000-of-00002.parquet": ("ddb15e6a44573203cc1be170be2f05d1e34b22532d37579a6d53cfd05c21485a",),
    "data/test-00001-of-00002.parquet": ("22c54046e4beaeb01d4a6daa72a39c5af50feda6850dbf2b0f784cabf865ccaa",),
}
SOURCES = (HubFiles("tanganke/stanford_cars", "9abf6cf7d6dfa7b95152a0d6e791ea9435b47a40", _SHA256),)
_GIGABYTES = 2
_HINTS, _SPLITS = ("car",), ("train", "test")
_YEAR = r"\D(19|20)\d\d$"
_TEST_LABELS = "cars_test_annos_withlabels.mat"
_SAMPLED = 32
_CONTENTS = (r"(^|/)(car_ims|cars_train)/|\D(19|20)\d\d/",)


def read_cars(data_dir: Path, cache_dir: Path) -> ImageData:
    root = None if PARQUET.fullmatch(data_dir.name) else locate(data_dir, cache_dir, _HINTS, _holds_cars, _CONTENTS)
    if root is None:
        expected = f"car_ims/ with cars_annos.mat, or cars_train/ and cars_test/ with devkit/ and {_TEST_LABELS}"
        folder = locate_shards(data_dir, cache_dir, _HINTS, _holds_shards)
        folder = folder or download(not_found("Cars196", data_dir, expected), _GIGABYTES, SOURCES, cache_dir)
        return _read_shards(folder, cache_dir)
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
    notes = left_out(root, (path for path, _ in entries), "without a label", others=False)
    return _halves(root, entries, names, notes, root)


def _halves(root: Path, entries: list[Entry], names: dict[int, str], notes: list[str], origin: Path) -> ImageData:
    train, test, classes = halve_classes(file_split(root, entries))
    (train, first), (test, second) = _renumbered(train), _renumbered(test)
    present = sorted({label for _, label in entries})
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
        origins=(f"the first half of the models in {origin}", "the second half"),
        altered=size is not None,
    )


def _holds_shards(folder: Path) -> bool:
    """All of Hugging Face's data sets name their files alike, and most have these columns."""
    found = ShardSet.within(folder, PARQUET).by_split
    shards = [shard for split in _SPLITS for shard in found.get(split, ())]
    if not shards or "validation" in found:
        return False
    seen = preview(shards)
    return {"image", "label"} <= set(seen.columns) and all(re.search(_YEAR, name) for name in seen.class_names[:1])


def _read_shards(folder: Path, cache_dir: Path) -> ImageData:
    def samples(shard: Path) -> Iterator[Sample]:
        for content, name, label in parquet_rows(shard, "label"):
            yield Sample(content, name, class_number(label, shard))

    found = ShardSet.within(folder, PARQUET)
    train, test = unpack([found.whole(split) for split in _SPLITS], samples, cache_dir / "shards" / "cars")
    # The shards count the models from 0, and the devkit from 1.
    entries = [(path, int(label) + 1) for split in (train, test) for path, label in split.entries()]
    names = dict(enumerate(preview(train.shards).class_names, 1))
    notes = [*train.notes, *test.notes, *found.unused(_SPLITS), *lost_names([train, test])]
    return _halves(train.root, entries, names, notes, folder)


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
    return found if any(re.search(_YEAR, name) for _, name in found) else []


def _folder_entries(root: Path) -> tuple[list[Entry], dict[int, str]]:
    models = [(folder, re.sub(r"^(Ram C).{0,3}?V\b", r"\1/V", name)) for folder, name in _model_folders(root)]
    numbers = {name: number for number, name in enumerate(sorted({name for _, name in models}))}
    return class_entries(((folder, numbers[name]) for folder, name in models), root), dict(enumerate(numbers))
