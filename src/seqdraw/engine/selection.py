"""Which images, with which labels, a config trains, validates and tests on."""

from typing import NamedTuple

import numpy as np

from seqdraw.data import splits
from seqdraw.data.images import ImageData, Split
from seqdraw.data.noise import noisy_labels
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError


class Selection(NamedTuple):
    train: Split
    validation: Split | None
    test: Split
    classes: int  # above every training label


def for_classification(config: Config, data: ImageData) -> Selection:
    dataset, validation = config.dataset, None
    if not np.intersect1d(data.train.labels, data.test.labels).size:
        raise UserError("No test class is a training class, so nothing can be classified. Use loss=triplet.")
    train, test, classes = data.train, data.test, data.num_classes
    if dataset.max_classes and dataset.max_classes < classes:
        classes = dataset.max_classes
        train, test = (split.take(np.flatnonzero(split.labels < classes)) for split in (train, test))
    if dataset.val_fraction:
        train, validation = splits.hold_out_images(train, dataset.val_fraction, dataset.split_seed, "validation")
    groups = data.superclasses if config.noise.kind == "superclass" else None
    groups = np.zeros(classes) if groups is None else groups[:classes]
    # An image has the same noisy label at every size, and a subset is balanced in the true classes.
    noisy = Split(train.images, noisy_labels(train.labels, groups, config.noise.rate, config.seed))
    chosen = splits.balanced_subset(train.labels, dataset.fraction, dataset.split_seed)
    return Selection(noisy.take(chosen), validation, test, classes)


def for_retrieval(config: Config, data: ImageData) -> Selection:
    dataset, validation = config.dataset, None
    train, test = splits.class_disjoint(data)
    if dataset.max_classes:
        train, test = (splits.first_classes(half, dataset.max_classes // 2) for half in (train, test))
    # Four images leave a pair to train on and a pair to validate with.
    train = train.take(splits.balanced_subset(train.labels, dataset.fraction, dataset.split_seed, minimum=4))
    if dataset.val_fraction and dataset.val_whole_classes:
        train, validation = splits.hold_out_classes(train, dataset.val_fraction, dataset.split_seed)
    elif dataset.val_fraction:
        train, validation = splits.hold_out_images(train, dataset.val_fraction, dataset.split_seed, "validation", 2)
    return Selection(train, validation, test, int(train.labels.max(initial=0)) + 1)
