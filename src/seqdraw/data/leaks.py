"""Takes out of a split the copies and the groups that would flatter its scores.

Only a user's own images say which are copies or share a group, so the papers' data sets stay as published.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from seqdraw.data.hold_out import hold_out_images
from seqdraw.data.images import Array, ImageData, ImageFiles
from seqdraw.data.phrases import counted, some
from seqdraw.data.splits import Splits, linked_units
from seqdraw.errors import UserError

ADJECTIVES = {"train": "training", "validation": "validation", "test": "test"}


def without_leaks(data: ImageData, splits: Splits) -> Splits:
    units = linked_units(data)
    if units is None:
        return splits
    if splits.shares_classes and np.isin(units[splits.train.numbers], units[splits.test.numbers]).all():
        splits = _with_a_fifth_left_to_test(splits, units)
    # An image keeps the later of two roles, so the test images stay whole.
    for earlier, later in combinations(splits.parts, 2):
        splits = _without_links(data, splits, units, earlier, later)
    if data.contents is not None and not splits.shares_classes:
        for name in [name for name in splits.parts if name != "train"]:
            splits = _with_copies_merged(splits, data.contents, name)
    return splits


def _with_a_fifth_left_to_test(splits: Splits, units: Array) -> Splits:
    """The test images repeat all of the training set, so leaving the training copies out would leave nothing."""
    rest, held = hold_out_images(splits.train, 0.2, 0, "test", units=units[splits.train.numbers])
    if not np.isin(splits.train.labels, held.labels).all():
        return splits  # A class is too small to divide, so the split is refused.
    is_tested = ~np.isin(units[splits.test.numbers], units[rest.numbers])
    note = (
        "The test images hold a copy or the group of every training image, so a fifth of those test, "
        f"and the rest train. Left out {counted(int((~is_tested).sum()), 'test image')}."
    )
    return _keeping(splits, "test", np.flatnonzero(is_tested), note)


def _without_links(data: ImageData, splits: Splits, units: Array, earlier: str, later: str) -> Splits:
    numbers = splits.parts[earlier].numbers
    linked = np.isin(units[numbers], units[splits.parts[later].numbers])
    if not linked.any():
        return splits
    link = "a copy" if data.groups is None else "a copy or an image of its group"
    if linked.all():
        raise UserError(
            f"Every {ADJECTIVES[earlier]} image has {link} among the {ADJECTIVES[later]} images. "
            "Give them different images, or put all in one place and let seqdraw split them."
        )
    count = counted(int(linked.sum()), f"{ADJECTIVES[earlier]} image")
    note = f"Left out {count} with {link} among the {ADJECTIVES[later]} images: {examples(data, numbers[linked])}."
    return _keeping(splits, earlier, np.flatnonzero(~linked), note)


def _with_copies_merged(splits: Splits, contents: Array, name: str) -> Splits:
    """Copies become one image that has all their roles. An image is never its own neighbour."""
    keys = contents[splits.parts[name].numbers]
    queries, gallery = splits.galleries.get(name, (np.ones(len(keys), bool),) * 2)
    queries_first = np.argsort(~queries, kind="stable")
    kept = np.sort(queries_first[np.unique(keys[queries_first], return_index=True)[1]])
    if len(kept) == len(keys):
        return splits
    if name in splits.galleries:
        marks = np.isin(keys, keys[queries]), np.isin(keys, keys[gallery])
        splits = replace(splits, galleries=splits.galleries | {name: marks})
    count = counted(len(keys) - len(kept), "copy", "copies")
    return _keeping(
        splits, name, kept, f"Left out {count} among the {ADJECTIVES[name]} images, which any search finds."
    )


def _keeping(splits: Splits, name: str, places: Array, note: str) -> Splits:
    parts, galleries = splits.parts | {name: splits.parts[name].take(places)}, dict(splits.galleries)
    if name in galleries:
        galleries[name] = galleries[name][0][places], galleries[name][1][places]
    train, validation, test = parts["train"], parts.get("validation"), parts["test"]
    return replace(
        splits, train=train, validation=validation, test=test, galleries=galleries, notes=(*splits.notes, note)
    )


def examples(data: ImageData, numbers: Array, most: int = 3) -> str:
    images = data.images(numbers)
    return some(images.locations() if isinstance(images, ImageFiles) else [f"image {n}" for n in numbers], most)
