"""The ways to divide images. Their seed is not the run's, so every run sees the same images."""

from dataclasses import replace

import numpy as np

from seqdraw.data.images import Array, Split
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


def long_tailed_subset(labels: Array, imbalance: float, seed: int) -> Array:
    """Indices for the exponential profile of Cui et al. (2019), from the largest class down to 1/`imbalance` of it.

    Classes go by size, and then by label. Each keeps at least one image.
    """
    counts = np.bincount(labels)
    by_size = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    kept = np.zeros(len(counts))
    kept[by_size] = counts.max() * (1 / imbalance) ** np.linspace(0, 1, len(by_size))
    ranks, _ = _shuffled_ranks(labels, seed, "subset")
    return np.flatnonzero(ranks < np.maximum(np.floor(kept + 1e-9), 1)[labels])


def hold_out_images(
    split: Split, fraction: float, seed: int, purpose: str, minimum: int = 1, units: Array | None = None
) -> tuple[Split, Split]:
    """The rest, and a share of each class. A class that cannot leave `minimum` on each side stays whole.

    Images with the same entry of `units` go together, and count as one image of the first one's class.
    """
    units = np.arange(len(split)) if units is None else units
    firsts = np.sort(np.unique(units, return_index=True)[1])
    ranks, sizes = _shuffled_ranks(split.labels[firsts], seed, purpose)
    counts = np.minimum(np.maximum(_rounded(fraction * sizes), minimum), sizes - minimum)
    held = np.isin(units, units[firsts[(ranks < counts) & (sizes >= 2 * minimum)]])
    return _divide(split, _leaving_each_class(split.labels, held, units))


def folds_of(labels: Array, units: Array, count: int, seed: int) -> Array:
    """A fold for each image, with every class spread evenly. A unit counts as one image of its first one's class."""
    _, firsts, places = np.unique(units, return_index=True, return_inverse=True)
    ranks, _ = _shuffled_ranks(labels[firsts], seed, "folds")
    return ((ranks + labels[firsts]) % count)[places]


def hold_out_by_key(split: Split, keys: Array, fraction: float) -> tuple[Split, Split]:
    """The rest, and the images whose 64-bit key is in the lowest `fraction`, so that no image depends on another.

    But each class keeps an image to train on, and at least one is held out if any can be. Equal keys go together.
    """
    held = _leaving_each_class(split.labels, keys < np.uint64(fraction * 2**64), keys)
    spare = np.setdiff1d(keys, keys[_highest_of_each_class(split.labels, keys)])
    if not held.any() and len(spare):
        held = keys == spare.min()
    return _divide(split, held)


def _leaving_each_class(labels: Array, held: Array, keys: Array) -> Array:
    """A class that would be held out whole gets its images of the highest key back."""
    highest = _highest_of_each_class(labels, keys)
    emptied = highest[~np.isin(labels[highest], labels[~held])]
    return held & ~np.isin(keys, keys[emptied])


def _highest_of_each_class(labels: Array, keys: Array) -> Array:
    order = np.lexsort((keys, labels))
    return order[np.diff(labels[order], append=-1) != 0]


def units_of(contents: Array, groups: Array | None) -> Array:
    """A key for each image, shared by all that copies and groups link it to."""
    if groups is None:
        return contents
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # A graph with a node for each content and each group, and an edge for each image.
    content_nodes, group_nodes = (np.unique(keys, return_inverse=True)[1] for keys in (contents, groups))
    edges = (np.ones(len(groups)), (content_nodes, len(groups) + group_nodes))
    components = connected_components(coo_array(edges, shape=(2 * len(groups),) * 2), directed=False)[1][content_nodes]
    lowest = np.full(components.max(initial=0) + 1, groups.max(initial=0))
    np.minimum.at(lowest, components, groups)
    return lowest[components]


def hold_out_classes(split: Split, fraction: float, seed: int) -> tuple[Split, Split]:
    """The rest, and a share of the classes, whole."""
    classes = stream(seed, "validation classes").permutation(np.unique(split.labels))
    return _divide(split, np.isin(split.labels, classes[: max(2, round(fraction * len(classes)))]))


def hold_out_last_classes(split: Split, fraction: float) -> tuple[Split, Split]:
    """The rest, and the last classes, whole. The share that trains is rounded down, as in the code of PADS."""
    classes = np.unique(split.labels)
    return _divide(split, np.isin(split.labels, classes[min(int(len(classes) * (1 - fraction)), len(classes) - 2) :]))


def first_classes(split: Split, count: int) -> Split:
    return split.take(np.flatnonzero(np.isin(split.labels, np.unique(split.labels)[:count])))


def halve_classes(pooled: Split) -> tuple[Split, Split, int]:
    """The first half of the classes present and the second, numbered from 0, and their count."""
    classes, labels = np.unique(pooled.labels, return_inverse=True)
    if len(classes) < 4:
        raise UserError(f"Found images of {len(classes)} classes. Retrieval needs 4 or more: check data_dir.")
    return *_divide(replace(pooled, labels=labels), labels >= len(classes) // 2), len(classes)


def _divide(split: Split, held: Array) -> tuple[Split, Split]:
    return split.take(np.flatnonzero(~held)), split.take(np.flatnonzero(held))
