"""Unpacks shards of any format into the cache, an image at a time. After a kill it skips those that are done."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from seqdraw.data.disk.cache import Arrays, building, read_arrays, require_room, size_of, source_key
from seqdraw.data.disk.image_writer import ImageWriter, writing_images
from seqdraw.data.disk.progress import Progress
from seqdraw.data.disk.shard_formats import Sample, stated_size
from seqdraw.data.phrases import counted, some
from seqdraw.errors import UserError
from seqdraw.files import atomic_write

log = logging.getLogger(__name__)
Samples = Callable[[Path], Iterable[Sample]]
# Written last, so it also marks a shard as done.
_INDEX = "index-v1.npz"
_SUMMARY = ("classes", "counts")


@dataclass
class Unpacked:
    """A split's shards in the cache. It holds a line for each class, and leaves the lists of images on disk."""

    root: Path
    shards: Sequence[Path]
    class_names: dict[str, str] = field(default_factory=dict)  # by label; empty where no image tells it
    images: int = 0
    nameless: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def origin(self) -> str:
        return some(self.shards, 1)

    @property
    def folders(self) -> list[Path]:
        return [_place_for(shard, self.root) for shard in self.shards]

    def entries(self) -> Iterator[tuple[str, str]]:
        """Each image's path from `root`, and its label."""
        for folder in self.folders:
            index = read_arrays(folder / _INDEX)
            if index is None:
                raise UserError(f"The cache in {folder} is damaged. Delete that folder.")
            for file, label in zip(index["files"].tolist(), index["labels"].tolist(), strict=True):
                yield f"{folder.name}/{file.decode()}", label


def unpack(splits: Sequence[Sequence[Path]], samples: Samples, root: Path, packed: bool = False) -> list[Unpacked]:
    """`root` is a folder in the cache for this data set. The free space is checked before any image is written.

    If `packed`, a shard's images go into one pack, and otherwise into a file each.
    """
    waiting = [shard for shards in splits for shard in shards if _summary(shard, root) is None]
    if waiting:
        begun = (file for shard in waiting for file in _place_for(shard, root).rglob("*") if file.is_file())
        size, written = sum(map(stated_size, waiting)), sum(map(size_of, begun))
        require_room(f"Unpacking {some(waiting, 1)}", size - written, root)
        log.info("Unpacking %s into %s", counted(len(waiting), "shard"), root)
        with Progress("unpack", total=size) as progress:
            for shard in waiting:
                _unpack_once(shard, samples, root, packed, progress.update)
    return [_summed_up(shards, root) for shards in splits]


def lost_names(splits: Iterable[Unpacked]) -> list[str]:
    """A note, if there is need of one. Subsets follow the images' bytes, which only names could vouch for."""
    if not any(split.nameless for split in splits):
        return []
    return ["These shards have no file names. If their images were saved anew, subsets may differ from other copies'."]


def _place_for(shard: Path, root: Path) -> Path:
    return root / f"{shard.name.partition('.')[0]}-{source_key([shard])}"


def _summary(shard: Path, root: Path) -> Arrays | None:
    return read_arrays(_place_for(shard, root) / _INDEX, _SUMMARY)


def _unpack_once(shard: Path, samples: Samples, root: Path, packed: bool, advance: Callable[[int], object]) -> None:
    folder = _place_for(shard, root)
    with building(folder, "cache_dir"):
        if _summary(shard, root) is not None:  # Another process held the lock.
            return
        if packed:  # A pack is written from its start.
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        try:
            with writing_images(str(shard), folder, stated_size(shard), packed) as writer:
                index = _write_images(samples(shard), writer, advance)
        except UserError:
            shutil.rmtree(folder, ignore_errors=True)  # A tar's checksum comes last, after images that may be wrong.
            raise
        with atomic_write(folder / _INDEX, "cache_dir", is_locked=True) as file:
            np.savez(file, **index)  # type: ignore[arg-type]


def _write_images(samples: Iterable[Sample], writer: ImageWriter, advance: Callable[[int], object]) -> Arrays:
    labels: list[str] = []
    classes: set[tuple[str, str]] = set()
    nameless = unlabelled = others = 0
    for sample in samples:
        if sample.content is None:
            others += 1
            continue
        if sample.label is None:
            unlabelled += 1
            continue
        writer.add(sample.name, sample.content)
        advance(len(sample.content))
        labels.append(sample.label)
        classes.add((sample.label, sample.class_name))
        nameless += not sample.name
    return {
        "files": np.array(writer.locations, "S"),
        "labels": np.array(labels, str),
        "classes": np.array(sorted(classes), str),
        "counts": np.array([len(labels), nameless, unlabelled, others]),
    }


def _summed_up(shards: Sequence[Path], root: Path) -> Unpacked:
    split = Unpacked(root, shards)
    unlabelled: dict[str, int] = {}
    others: dict[str, int] = {}
    for shard in shards:
        summary = _summary(shard, root)
        if summary is None:
            raise UserError(f"{shard} changed while it was unpacked. Let its download end, and run this again.")
        for label, name in summary["classes"].tolist():
            known = split.class_names.get(label) or name
            if name and name != known:
                raise UserError(f"{shard} gives the label {label} to {name}, but it is {known}'s. Get a clean copy.")
            split.class_names[label] = known
        images, nameless, unlabelled[shard.name], others[shard.name] = summary["counts"].tolist()
        split.images += images
        split.nameless += nameless
    if not split.images:
        raise UserError(f"No image in {split.origin} has a label. Get a copy with labels.")
    for counts, noun, why in ((unlabelled, "image", "without a label"), (others, "file", "of other types")):
        if where := [name for name, count in counts.items() if count]:
            split.notes.append(f"Left out {counted(sum(counts.values()), noun)} {why}, in {some(where, 1)}.")
    return split
