"""What a reader returns: labelled images, in memory or on disk."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqdraw.data.disk.packs import open_image
from seqdraw.data.phrases import sized, some
from seqdraw.data.rendering import Rendering
from seqdraw.errors import UserError

Array = NDArray[Any]
_FINGERPRINTED_FILES = 64


@dataclass(frozen=True)
class ImageFiles:
    """Images on disk. Their paths are held in arrays, because a forked worker would copy a list as it read it.

    A path may lead into a pack of many images, so read it with `read` or `seqdraw.data.decode.decode`.
    """

    root: Path
    names: Array  # the bytes of all paths, absolute or relative to `root`
    spans: Array  # (images, 2): where each starts and stops in `names`
    sizes: Array  # in bytes; -1 if the file is missing
    upright: bool = False  # whether to turn a photo as its EXIF tag says
    rendering: Rendering | None = None

    @classmethod
    def pack(cls, root: Path, paths: Sequence[str], sizes: Sequence[int] | Array) -> Self:
        encoded = [os.fsencode(path) for path in paths]
        ends = np.cumsum([0, *map(len, encoded)])
        spans = np.stack([ends[:-1], ends[1:]], axis=1)
        return cls(root, np.frombuffer(b"".join(encoded), np.uint8), spans, np.asarray(sizes, np.int64))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, indices: Array) -> Self:
        return replace(self, spans=self.spans[indices], sizes=self.sizes[indices])

    def path(self, index: int) -> Path:
        return Path(self.location(index))

    def location(self, index: int) -> str:
        """For workers: a `Path` interns its parts, which makes a fork copy Python's table of them."""
        start, stop = self.spans[index]
        return os.path.join(self.root, os.fsdecode(self.names[start:stop].tobytes()))  # noqa: PTH118

    def read(self, index: int) -> bytes:
        with open_image(self.location(index)) as file:
            return file.read()

    def locations(self) -> list[str]:
        return [self.location(index) for index in range(len(self))]


@dataclass(frozen=True)
class Split:
    images: Array | ImageFiles  # an array is uint8, of shape (images, height, width, 3)
    labels: Array
    # Which images these are, also where `images` holds their features. A reader leaves it out.
    source: "Source | None" = field(default=None, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def numbers(self) -> Array:
        """Each image's number in its data set."""
        if self.source is not None:
            return self.source.numbers
        if isinstance(self.images, ImageFiles) or self.images.ndim > 1:
            raise UserError("This split does not know its data set. Take it from a run's splits, or data.numbered().")
        return self.images  # A split that is still being chosen.

    def paths(self) -> list[str] | None:
        """Each image's file, or None if the data set is held in memory."""
        images = self.images if self.source is None else self.source.data.images(self.numbers)
        return images.locations() if isinstance(images, ImageFiles) else None

    def take(self, indices: Array) -> "Split":
        source = self.source and Source(self.source.data, self.numbers[indices])
        return Split(self.images[indices], self.labels[indices], source)

    def join(self, other: "Split") -> "Split":
        labels, source = np.concatenate([self.labels, other.labels]), None
        if self.source and other.source and self.source.data is other.source.data:
            source = Source(self.source.data, np.concatenate([self.numbers, other.numbers]))
        first, second = self.images, other.images
        if not (isinstance(first, ImageFiles) and isinstance(second, ImageFiles)):
            return Split(np.concatenate([np.asarray(first), np.asarray(second)]), labels, source)
        if first.root != second.root:
            absolute = replace(second, root=second.root.absolute()).locations()
            second = ImageFiles.pack(first.root, absolute, second.sizes)
        names = np.concatenate([first.names, second.names])
        spans = np.concatenate([first.spans, second.spans + len(first.names)])
        sizes = np.concatenate([first.sizes, second.sizes])
        return Split(replace(first, names=names, spans=spans, sizes=sizes), labels, source)


class Source(NamedTuple):
    data: "ImageData"
    numbers: Array


@dataclass(frozen=True)
class ImageData:
    """Readers list the images in an order that no layout changes.

    An image's number is its place among the training, the test and then the validation images. The arrays that
    describe each image are in that order.
    """

    train: Split
    test: Split
    num_classes: int
    superclasses: Array | None = None  # of each class
    official_sizes: tuple[int, int] | None = None
    skipped: int = 0  # broken files that were left out
    class_names: tuple[str, ...] | None = None  # by label
    notes: tuple[str, ...] = ()  # what was left out and why, a line each
    origins: tuple[str, ...] | None = None  # where the training, the test and any validation images came from
    validation: Split | None = None
    altered: bool = False  # whether the images are not the official ones, though their counts may be
    keeps_split: bool = False  # whether retrieval keeps this split too, though classes are on both sides of it
    contents: Array | None = None  # a key for each image, which its copies share
    groups: Array | None = None  # a key for each image, such as its patient's; no split that we make parts a group
    is_query: Array | None = None  # for each image. With `is_gallery`, retrieval searches the one in the other
    is_gallery: Array | None = None
    # Gives each training image's place in the files that it was read from.
    places_in_files: Callable[[], Array] | None = field(default=None, repr=False, compare=False)
    is_untested: bool = False  # whether `test` is empty on purpose, for a final model

    @property
    def parts(self) -> list[Split]:
        return [self.train, self.test] if self.validation is None else [self.train, self.test, self.validation]

    def numbered(self) -> list[Split]:
        """`parts`, with each image's number in its place."""
        stops = np.cumsum([len(part) for part in self.parts])
        numbers = [np.arange(stop - len(part), stop) for part, stop in zip(self.parts, stops, strict=True)]
        return [Split(own, part.labels, Source(self, own)) for part, own in zip(self.parts, numbers, strict=True)]

    def images(self, numbers: Array) -> Array | ImageFiles:
        start = 0
        for part in self.parts:
            # Most splits lie within one part, and many are all of it: neither needs the parts joined.
            if np.array_equal(numbers, np.arange(start, start + len(part))):
                return part.images
            if np.all((start <= numbers) & (numbers < start + len(part))):
                return part.images[numbers - start]
            start += len(part)
        return reduce(Split.join, self.parts).images[numbers]

    def only(self, kept: Array) -> "ImageData":
        """Without the images for which `kept` is false."""
        train, test, *validation = (
            part.take(np.flatnonzero(kept[numbers.numbers]))
            for part, numbers in zip(self.parts, self.numbered(), strict=True)
        )
        facts = {name: getattr(self, name) for name in ("contents", "groups", "is_query", "is_gallery")}
        facts = {name: values[kept] for name, values in facts.items() if values is not None}
        return replace(self, train=train, test=test, validation=validation[0] if validation else None, **facts)

    @property
    def rendering(self) -> Rendering | None:
        return self.train.images.rendering if isinstance(self.train.images, ImageFiles) else None

    @property
    def rendering_name(self) -> list[str]:
        """A digest of its rendering in a list, which is empty if that changes none of its images."""
        if self.rendering in (None, Rendering()):
            return []
        return [hashlib.sha256(json.dumps(self.rendering).encode()).hexdigest()[:8]]

    def rendered(self, rendering: Rendering | None) -> "ImageData":
        train, test, *validation = (
            replace(part, images=replace(part.images, rendering=rendering))
            if isinstance(part.images, ImageFiles)
            else part
            for part in self.parts
        )
        return replace(self, train=train, test=test, validation=validation[0] if validation else None)

    def summary(self) -> str:
        """What was read, and what was left out. A run describes the splits that it uses."""
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        origins = dict(zip(("train", "test", "validation"), self.origins or (), strict=False))
        sizes = [sized(name, part.labels, origins.get(name)) for name, part in parts.items() if part is not None]
        return "\n".join([*sizes, *self.remarks(), *self.notes])

    def remarks(self, labels: Array | None = None) -> list[str]:
        """Returns lines for its classes, or those of `labels`, and for its official size if that is another."""
        names = self.class_names or ()
        if names and labels is not None:
            names = tuple(names[label] for label in np.unique(labels) if label < len(names))
        lines = [f"Classes: {some(names, 12)}"] if names else []
        if self.official_sizes and self.official_sizes != (len(self.train), len(self.test)):
            lines.append("The official data set has {:,} training and {:,} test images.".format(*self.official_sizes))
        return lines

    @property
    def partial(self) -> bool:
        """Whether this copy is not the official data set."""
        return self.altered or self.official_sizes not in (None, (len(self.train), len(self.test)))

    @cached_property
    def fingerprint(self) -> str:
        """Of the training and the test images. It names runs."""
        return fingerprint_of(self.train, self.test)


def fingerprint_of(*splits: Split) -> str:
    """A digest of the labels and pixels. Files count by their sizes, and a sample of them by content.

    `seqdraw.data.disk.changes.checksum` also tells apart files of equal size.
    """
    digest = hashlib.sha256()
    for split in splits:
        digest.update(split.labels.astype("<i8").tobytes())
        if isinstance(split.images, ImageFiles):
            digest.update(split.images.sizes.astype("<i8").tobytes())
            for index in range(0, len(split), len(split) // _FINGERPRINTED_FILES + 1):
                digest.update(file_digest(split.images.path(index)))
        else:
            digest.update(np.ascontiguousarray(split.images).data)
    return digest.hexdigest()[:16]


def file_digest(path: Path | str) -> bytes:
    """Empty for a file that cannot be read: decoding it gives the error."""
    try:
        with open_image(path) as file:
            return hashlib.sha256(file.read()).digest()
    except (OSError, ValueError):
        return b""
