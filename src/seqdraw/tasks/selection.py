"""Which images, with which labels, a run trains, validates and tests on."""

from typing import NamedTuple

import numpy as np

from seqdraw.data import splits
from seqdraw.data.images import ImageData, Split
from seqdraw.data.noise import noisy_labels
from seqdraw.errors import UserError
from seqdraw.tasks.ingredients import Ingredients


class Selection(NamedTuple):
    train: Split
    validation: Split | None
    test: Split
    classes: int  # above every training label


def for_classification(given: Ingredients, data: ImageData) -> Selection:
    subset, validation = given.subset, None
    if not np.intersect1d(data.train.labels, data.test.labels).size:
        raise UserError("No test class is a training class, so nothing can be classified. Use loss=triplet.")
    train, test, classes = data.train, data.test, data.num_classes
    if subset.max_classes and subset.max_classes < classes:
        classes = subset.max_classes
        train, test = (split.take(np.flatnonzero(split.labels < classes)) for split in (train, test))
    if subset.val_fraction:
        train, validation = splits.hold_out_images(train, subset.val_fraction, subset.split_seed, "validation")
    groups = data.superclasses if given.noise_kind == "superclass" else None
    groups = np.zeros(classes) if groups is None else groups[:classes]
    # An image has the same noisy label at every size, and a subset is balanced in the true classes.
    noisy = Split(train.images, noisy_labels(train.labels, groups, given.noise_rate, given.seed))
    chosen = splits.balanced_subset(train.labels, subset.fraction, subset.split_seed)
    return Selection(noisy.take(chosen), validation, test, classes)


def for_retrieval(given: Ingredients, data: ImageData) -> Selection:
    subset, validation = given.subset, None
    train, test = splits.class_disjoint(data)
    if subset.max_classes:
        train, test = (splits.first_classes(half, subset.max_classes // 2) for half in (train, test))
    # Four images leave a pair to train on and a pair to validate with.
    train = train.take(splits.balanced_subset(train.labels, subset.fraction, subset.split_seed, minimum=4))
    if subset.val_fraction and subset.val_whole_classes:
        train, validation = splits.hold_out_classes(train, subset.val_fraction, subset.split_seed)
    elif subset.val_fraction:
        train, validation = splits.hold_out_images(train, subset.val_fraction, subset.split_seed, "validation", 2)
    return Selection(train, validation, test, int(train.labels.max(initial=0)) + 1)


def enough_to_validate(validation: Split | None) -> Split:
    if not validation:
        raise UserError(
            "The classes are too small to hold validation images out of. "
            "Add images, or for retrieval set dataset.val_whole_classes=true."
        )
    return validation
