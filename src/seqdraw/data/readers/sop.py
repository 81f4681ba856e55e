"""Stanford Online Products (Song et al., 2016), whose two lists have no class in common."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from seqdraw.data.disk.downloads import download
from seqdraw.data.disk.hosts import HubFiles, Link
from seqdraw.data.disk.index_files import by_key, listed_path, numbered_rows
from seqdraw.data.disk.listing import file_split, left_out
from seqdraw.data.disk.shard_formats import Sample, parquet_rows, preview
from seqdraw.data.disk.shard_sets import PARQUET, ShardSet, parquet_names
from seqdraw.data.disk.shards import lost_names, unpack
from seqdraw.data.disk.sources import locate, locate_shards, not_found
from seqdraw.data.images import ImageData, Split
from seqdraw.data.phrases import counted, some
from seqdraw.errors import UserError

# Published as a list for each split, which does not say which shard has which.
_SHA256 = {
    "train": (
        "8e0b9836ec26d157f97b0639506eee8b443980776187fce57a76b8007c58ba90",
        "122bed28e05cd67c03e642c7ccce7801fb25e2e4a9fa6bb3cd8d84a391f1d602",
        "b38f56e76fde0df05347ca64d6512af2ba0ffd78b6f0936782a688e49ab9097a",
        "3de59abed42fddc4daff5ff3cc70b4e1c70b6ad9969d71a6b4d79c060ad1e79d",
    ),
    "test": (
        "004b8bb9fed6777b293ed3a033e69d25dae2c647013033415265f47756e541f5",
        "dd6c5ecdd9842d79cba9de5cc18f1244408c6bbf4746335d0313fed34cae3984",
        "86f1973f1ee99f863e6abd6e050eccec617a46ef0c0102e184bc8979549c12e3",
        "f2fdb9ab858627688185fd49a626c8114c898912997db638dff49d3723c6d8e6",
    ),
}
_ARCHIVE, _GIGABYTES = "Stanford_Online_Products.zip", 3.1
SOURCES = (
    HubFiles(
        "nyris/stanford-online-products-v1",
        "24a1b9b8ec6c0b1fc4dd324f24b2d829413a6c69",
        {name: checksums for split, checksums in _SHA256.items() for name in parquet_names(split, 4)},
    ),
    Link(
        "https://drive.usercontent.google.com/download?id=1TclrpQOF_ullUP99wk_gjGN8pKvtErG8&export=download&confirm=t",
        _ARCHIVE,
        "b04fa78210e69fab050ce73939550e1cd0f96890bdd98ec9fee732c3b756ef48",
    ),
)
_HINTS, _SPLITS = ("sop", "product", "ebay"), ("train", "test")
_OFFICIAL_SIZES = (59_551, 60_502)
_LISTS = ("Ebay_train.txt", "Ebay_test.txt")
_FORM = "image_id class_id super_class_id path"
# Each image's class and line.
_Listed = dict[str, tuple[int, int]]


def read_sop(data_dir: Path, cache_dir: Path) -> ImageData:
    def find(place: Path) -> Path | None:
        return locate(place, cache_dir, _HINTS, lambda folder: _lists(folder) is not None, _LISTS)

    root = None if PARQUET.fullmatch(data_dir.name) else find(data_dir)
    expected = f"{_ARCHIVE} or its folder, with Ebay_train.txt and Ebay_test.txt"
    missing = not_found("Stanford Online Products", data_dir, expected)
    if root is None:
        folder = locate_shards(data_dir, cache_dir, _HINTS, _holds_shards)
        folder = folder or download(missing, _GIGABYTES, SOURCES, cache_dir)
        if _holds_shards(folder):
            return _read_shards(folder, cache_dir)
        root = find(folder / _ARCHIVE)
    if root is None or (lists := _lists(root)) is None:
        raise missing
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
        official_sizes=_OFFICIAL_SIZES,
        class_names=tuple(map(str, classes)),
        notes=(*notes, *left_out(root, [*listed[0], *listed[1]], "in neither list", others=False)),
        origins=(str(lists / _LISTS[0]), str(lists / _LISTS[1])),
    )


def _holds_shards(folder: Path) -> bool:
    found = ShardSet.within(folder, PARQUET).by_split
    shards = [shard for split in _SPLITS for shard in found.get(split, ())]
    return bool(shards) and "item_id" in preview(shards).columns


def _samples(shard: Path) -> Iterator[Sample]:
    """A class is named by its category's folder and its item, as in bicycle_final/111085122871."""
    for content, _, path, item in parquet_rows(shard, "image_path", "item_id"):
        label = None if item in (None, "", -1, "-1") else str(item)
        yield Sample(content, path or "", label, f"{PurePosixPath(path).parent.name}/{label}" if path else "")


def _read_shards(folder: Path, cache_dir: Path) -> ImageData:
    found = ShardSet.within(folder, PARQUET)
    train, test = unpack([found.whole(split) for split in _SPLITS], _samples, cache_dir / "shards" / "sop")
    if shared := sorted(train.class_names.keys() & test.class_names.keys()):
        raise UserError(f"The train and test shards in {folder} share the item {some(shared)}. Get a clean copy.")
    # The shards lack the lists' numbers. The lists begin in this order: by category, and then by item.
    items: list[str] = []
    for split in (train, test):
        items += sorted(sorted(split.class_names), key=split.class_names.__getitem__)
    numbers = {item: number for number, item in enumerate(items)}
    training, testing = (
        file_split(split.root, [(path, numbers[item]) for path, item in split.entries()]) for split in (train, test)
    )
    return ImageData(
        training,
        testing,
        len(items),
        official_sizes=_OFFICIAL_SIZES,
        class_names=tuple(str(number + 1) for number in range(len(items))),
        notes=(*train.notes, *test.notes, *found.unused(_SPLITS), *lost_names([train, test])),
        origins=(train.origin, test.origin),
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
