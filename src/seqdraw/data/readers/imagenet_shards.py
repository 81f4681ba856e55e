"""ImageNet-1K in shards: Hugging Face's Parquet files, its older flat archives, and timm's WebDataset files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from seqdraw.data.disk.hosts import HubFiles
from seqdraw.data.disk.listing import cached_split, file_split, is_image
from seqdraw.data.disk.shard_formats import Sample, class_number, parquet_rows, preview, tar_files, webdataset_samples
from seqdraw.data.disk.shard_sets import PARQUET, ShardSet, parquet_names
from seqdraw.data.disk.shards import Samples, Unpacked, lost_names, unpack
from seqdraw.data.images import ImageData, Split
from seqdraw.data.phrases import counted, some
from seqdraw.data.readers.imagenet_labels import OFFICIAL_SIZES, id_in_name
from seqdraw.errors import UserError

GIGABYTES = 155
SOURCES = (
    HubFiles(
        "ILSVRC/imagenet-1k",
        "49e2ee26f3810fb5a7536bbf732a7b07389a47b5",
        dict.fromkeys([*parquet_names("train", 294), *parquet_names("validation", 14)], ()),
    ),
)
_CLASSES = 1000


def _from_parquet(shard: Path) -> Iterator[Sample]:
    for content, name, label in parquet_rows(shard, "label"):
        yield Sample(content, name, class_number(label, shard), id_in_name(name))


def _from_flat_archive(shard: Path) -> Iterator[Sample]:
    for name, content in tar_files(shard):
        yield Sample(content if is_image(name) else None, name, id_in_name(name) or None, id_in_name(name))


def _from_webdataset(shard: Path) -> Iterator[Sample]:
    for sample in webdataset_samples(shard):
        yield sample._replace(class_name=id_in_name(sample.name))


class _Format(NamedTuple):
    pattern: re.Pattern[str]
    splits: tuple[str, str]
    published: tuple[int, int]  # how many shards each split has, where the names do not say
    samples: Samples


_FLAT = re.compile(r"(?P<split>train|val|test)_images(_(?P<number>\d{1,5}))?\.tar\.gz")
_WEBDATASET = re.compile(r"imagenet1k-(?P<split>[a-z]+)-(?P<number>\d{1,6})\.tar")
FORMATS = {
    "Parquet": _Format(PARQUET, ("train", "validation"), (0, 0), _from_parquet),
    "WebDataset": _Format(_WEBDATASET, ("train", "validation"), (1024, 64), _from_webdataset),
    "flat": _Format(_FLAT, ("train", "val"), (5, 1), _from_flat_archive),
}


def is_shard(file: Path) -> bool:
    return any(form.pattern.fullmatch(file.name) for form in FORMATS.values())


def holds_shards(folder: Path) -> bool:
    return bool(_copies(folder))


def read_shards(folder: Path, cache_dir: Path) -> ImageData:
    copies = _copies(folder)
    if not copies:
        raise UserError(f"The shards in {folder} are not ImageNet's. Delete that folder.")
    form, found = max(copies, key=lambda copy: all(split in copy[1].by_split for split in copy[0].splits))
    shards = [found.whole(split) for split in form.splits]
    train, val = unpack(shards, form.samples, cache_dir / "shards" / "imagenet", packed=True)
    names = _class_names(train, val)
    numbers = {label: number for number, label in enumerate(names)}

    def listed(split: Unpacked) -> Split:
        def build() -> Split:
            entries = [(path, numbers[label]) for path, label in split.entries() if label in numbers]
            return file_split(split.root, entries)

        # Both splits decide the classes' numbers. The repeated folder keeps their two indexes apart.
        return cached_split(split.root, cache_dir, [*train.folders, *val.folders, split.folders[0]], build)

    training, test = listed(train), listed(val)
    notes = [*train.notes, *val.notes, *found.unused(form.splits), *lost_names([train, val])]
    if foreign := val.images - len(test):
        notes.append(f"Left out {counted(foreign, 'validation image')} of no training class.")
    for split, unpacked, size, published in zip(form.splits, (train, val), OFFICIAL_SIZES, form.published, strict=True):
        absent = found.absent(split, published)
        if absent and unpacked.images < size:
            notes.append(f"The published copy also has {some(absent)}, which {folder} lacks.")
    return ImageData(
        training,
        test,
        len(names),
        official_sizes=OFFICIAL_SIZES,
        class_names=tuple(names.values()),
        notes=tuple(notes),
        origins=(train.origin, val.origin),
    )


def _copies(folder: Path) -> list[tuple[_Format, ShardSet]]:
    copies = []
    for form in FORMATS.values():
        found = ShardSet.within(folder, form.pattern)
        shards = [shard for split in form.splits for shard in found.by_split.get(split, ())]
        if shards and (form.pattern is not PARQUET or _is_imagenet(shards, "validation" in found.by_split)):
            copies.append((form, found))
    return copies


def _is_imagenet(parquet_files: list[Path], has_validation: bool) -> bool:
    """All of Hugging Face's data sets name their files alike."""
    seen = preview(parquet_files)
    if not {"image", "label"} <= set(seen.columns):
        return False
    if id_in_name(seen.first_name) or len(seen.class_names) == _CLASSES:
        return True
    return has_validation and not (seen.first_name or seen.class_names)


def _class_names(train: Unpacked, val: Unpacked) -> dict[str, str]:
    """By label, in the order of the WordNet ids. The sources' own numbers have that order too, and stand in for ids."""
    for label, name in val.class_names.items():
        known = train.class_names.get(label)
        if name and known and name != known:
            raise UserError(f"Label {label} is {known} in {train.origin}, but {name} in {val.origin}. Use one copy.")
    names = {label: name or val.class_names.get(label, "") for label, name in train.class_names.items()}
    if all(names.values()):
        return dict(sorted(names.items(), key=lambda item: item[1]))
    return {label: names[label] or label for label in sorted(names, key=int)}
