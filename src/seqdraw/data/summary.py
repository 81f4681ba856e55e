"""What a run says about its data: each split, and what was left out."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from seqdraw.data.images import Array, ImageData, Split
from seqdraw.data.leaks import ADJECTIVES, examples
from seqdraw.data.phrases import counted, sized
from seqdraw.data.splits import Splits


def describe(data: ImageData, splits: Splits) -> str:
    lines = [_describe_part(name, splits) for name in splits.parts]
    lines += data.remarks(np.concatenate([part.labels for part in splits.parts.values()]))
    for name, true_labels in splits.true_labels.items():
        changed = splits.parts[name].labels != true_labels
        count = f"{changed.sum():,} of the {len(changed):,}"
        lines.append(f"Noise changed {count} {ADJECTIVES[name]} labels ({changed.mean():.1%}).")
    return "\n".join([*lines, *data.notes, *splits.notes])


def _describe_part(name: str, splits: Splits) -> str:
    if name == "test" and not len(splits.test):
        return "Test: none. The scores named fitted_ are on the training images, and say nothing of new ones."
    line = sized(name, splits.true_labels.get(name, splits.parts[name].labels), splits.origins.get(name))
    if name not in _searches(splits):
        return line
    queries, gallery = _searches(splits)[name]
    if name in splits.galleries:
        line += f". {counted(int(queries.sum()), 'query is', 'queries are')} searched in a gallery of {gallery.sum():,}"
    if lonely := int((queries & ~_has_match(splits.parts[name].labels, gallery)).sum()):
        have = counted(lonely, "query has", "queries have")
        line += f". {have} no classmate to find, so the scores are of the other {queries.sum() - lonely:,}"
    return line


def _searches(splits: Splits) -> dict[str, tuple[Array, Array]]:
    """The queries and the gallery of each part that is searched. Without marks, every image is both."""
    scored = {} if splits.shares_classes else {name: part for name, part in splits.parts.items() if name != "train"}
    return {name: (np.ones(len(part), bool),) * 2 for name, part in scored.items()} | splits.galleries


def _has_match(keys: Array, gallery: Array) -> Array:
    """For each image, whether another one in the gallery has its key."""
    places = np.unique(keys, return_inverse=True)[1]
    return np.bincount(places[gallery], minlength=len(keys))[places] > gallery


def oddities(data: ImageData, splits: Splits) -> Iterator[str]:
    """Yields a line for scored images of one class, and for copies whose labels disagree."""
    for name, part in splits.parts.items():
        if name != "train" and len(np.unique(part.labels)) == 1:
            yield f"The {ADJECTIVES[name]} images are all of one class, so their scores say nothing."
    if data.contents is not None:
        labels = reduce(Split.join, data.numbered()).labels
        pairs = np.unique(np.stack([data.contents, labels.astype(data.contents.dtype)]), axis=1)
        keys, label_counts = np.unique(pairs[0], return_counts=True)
        disputed = np.flatnonzero(np.isin(data.contents, keys[label_counts > 1]))
        if len(disputed):
            by_content = disputed[np.argsort(data.contents[disputed], kind="stable")]
            yield f"{len(disputed):,} images have a copy with another label: {examples(data, by_content, 4)}."
