"""Subsets and hold-outs. Their seed is not the run's, so every run sees the same images."""

import numpy as np

from seqdraw.data.images import Array, ImageData, Split
from seqdraw.errors import UserError
from seqdraw.streams import stream


def _shuffled_ranks(labels: Array, seed: int, purpose: str) -> tuple[Array, Array]:
    """Each image's place in a fixed shuffle of its class, and the size of that class."""
    order = np.lexsort((stream(seed, purpose).random_sample(len(labels)), labels))
    sizes = np.bincount(labels)
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - (sizes.cumsum() - sizes)[labels[order]]
    return ranks, sizes[labels]


def _rounded(values: Array) -> Array:
    return np.floor(values + 0.5 + 1e-9)


def balanced_subset(labels: Array, fraction: float, seed: int, minimum: int = 1) -> Array:
    """Indices of the same share of every class, or `minimum` images. Smaller subsets lie inside larger."""
    ranks, sizes = _shuffled_ranks(labels, seed, "subset")
    return np.flatnonzero(ranks < np.maximum(_rounded(fraction * sizes), minimum))


def hold_out_images(split: Split, fraction: float, seed: int, purpose: str, minimum: int = 1) -> tuple[Split, Split]:
    """The rest, and a share of each class. A class that cannot leave `minimum` on each side stays whole."""
    ranks, sizes = _shuffled_ranks(split.labels, seed, purpose)
    counts = np.minimum(np.maximum(_rounded(fraction * sizes), minimum), sizes - minimum)
    return _divide(split, (ranks < counts) & (sizes >= 2 * minimum))


def hold_out_by_key(split: Split, keys: Array, fraction: float) -> tuple[Split, Split]:
    """The rest, and the images whose 64-bit key is in the lowest `fraction`, so that no image depends on another.

    But each class keeps an image to train on, and at least one image is held out if any can be.
    """
    held = keys < np.uint64(fraction * 2**64)
    order = np.lexsort((keys, split.labels))
    highest = order[np.diff(split.labels[order], append=-1) != 0]
    held[highest] = False
    if not held.any() and len(spare := np.setdiff1d(order, highest)):
        held[spare[keys[spare].argmin()]] = True
    return _divide(split, held)


def hold_out_classes(split: Split, fraction: float, seed: int) -> tuple[Split, Split]:
    """The rest, and a share of the classes, whole."""
    classes = stream(seed, "validation classes").permutation(np.unique(split.labels))
    return _divide(split, np.isin(split.labels, classes[: max(2, round(fraction * len(classes)))]))


def first_classes(split: Split, count: int) -> Split:
    return split.take(np.flatnonzero(np.isin(split.labels, np.unique(split.labels)[:count])))


def halve_classes(pooled: Split) -> tuple[Split, Split, int]:
    """The first half of the classes present and the second, numbered from 0, and their count."""
    classes, labels = np.unique(pooled.labels, return_inverse=True)
    if len(classes) < 4:
        raise UserError(f"Found images of {len(classes)} classes. Retrieval needs 4 or more: check data_dir.")
    return *_divide(Split(pooled.images, labels), labels >= len(classes) // 2), len(classes)


def class_disjoint(data: ImageData) -> tuple[Split, Split]:
    """Training and test images with no class in common, whatever split the data came with."""
    if not np.intersect1d(data.train.labels, data.test.labels).size:
        return data.train, data.test
    return halve_classes(data.train.join(data.test))[:2]


def _divide(split: Split, held: Array) -> tuple[Split, Split]:
    return split.take(np.flatnonzero(~held)), split.take(np.flatnonzero(held))
