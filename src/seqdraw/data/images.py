"""What a reader returns: labelled images, in memory or on disk."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqdraw.data.phrases import counted, some

Array = NDArray[Any]
_FINGERPRINTED_FILES = 64


@dataclass(frozen=True)
class ImageFiles:
    """Paths packed into arrays. A forked worker would copy a list of strings as it read them."""

    root: Path
    names: Array  # the bytes of all paths, absolute or relative to `root`
    spans: Array  # (images, 2): where each starts and stops in `names`
    sizes: Array  # in bytes; -1 if the file is missing
    upright: bool = False  # whether to turn a photo as its EXIF tag says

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

    def locations(self) -> list[str]:
        return [self.location(index) for index in range(len(self))]


@dataclass(frozen=True)
class Split:
    images: Array | ImageFiles  # an array is uint8, of shape (images, height, width, 3)
    labels: Array

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: Array) -> "Split":
        return Split(self.images[indices], self.labels[indices])

    def join(self, other: "Split") -> "Split":
        labels = np.concatenate([self.labels, other.labels])
        first, second = self.images, other.images
        if not (isinstance(first, ImageFiles) and isinstance(second, ImageFiles)):
            return Split(np.concatenate([np.asarray(first), np.asarray(second)]), labels)
        if first.root != second.root:
            absolute = replace(second, root=second.root.absolute()).locations()
            second = ImageFiles.pack(first.root, absolute, second.sizes)
        names = np.concatenate([first.names, second.names])
        spans = np.concatenate([first.spans, second.spans + len(first.names)])
        sizes = np.concatenate([first.sizes, second.sizes])
        return Split(replace(first, names=names, spans=spans, sizes=sizes), labels)


@dataclass(frozen=True)
class ImageData:
    """Readers list the images in an order that no layout changes."""

    train: Split
    test: Split
    num_classes: int
    superclasses: Array | None = None  # of each class
    official_sizes: tuple[int, int] | None = None
    skipped: int = 0  # broken files that were left out
    class_names: tuple[str, ...] | None = None  # by label
    notes: tuple[str, ...] = ()  # what was left out and why, a line each
    origins: tuple[str, str] | None = None  # where the training and the test images came from
    # How version 0.1 read the same files, if otherwise. Only for runs that it began, which keep their data.
    earlier: Callable[[], Iterable["ImageData"]] | None = field(default=None, repr=False, compare=False)
    altered: bool = False  # whether the images are not the official ones, though their counts may be

    def summary(self) -> str:
        """What was read, and what was left out."""
        lines = []
        origins = [f", from {origin}" for origin in self.origins] if self.origins else ["", ""]
        for title, split, origin in zip(("Train", "Test"), (self.train, self.test), origins, strict=True):
            sizes = np.unique(split.labels, return_counts=True)[1]
            each = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()})) if len(sizes) else "0"
            classes = counted(len(sizes), "class", "classes")
            lines.append(f"{title}: {counted(len(split), 'image')} of {classes} ({each} each){origin}")
        if self.class_names:
            lines.append(f"Classes: {some(self.class_names, 12)}")
        if self.official_sizes and self.official_sizes != (len(self.train), len(self.test)):
            lines.append("The official data set has {:,} training and {:,} test images.".format(*self.official_sizes))
        return "\n".join([*lines, *self.notes])

    @property
    def partial(self) -> bool:
        """Whether this copy is not the official data set."""
        return self.altered or self.official_sizes not in (None, (len(self.train), len(self.test)))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the labels and pixels. Files count by their sizes, and a sample of them by content.

        It names runs. `seqdraw.data.changes.checksum` also tells apart files of equal size.
        """
        digest = hashlib.sha256()
        for split in (self.train, self.test):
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
        with open(path, "rb") as file:  # noqa: PTH123  A million Path objects are slow.
            return hashlib.sha256(file.read()).digest()
    except (OSError, ValueError):
        return b""
