"""A user's code, as written against release 241b023. Its stored runs name these classes."""

import numpy as np

from seqdraw.data.images import ImageData, Split
from seqdraw.tasks.classification import Classification


class Doubled(Classification):
    def loss(self, batch):
        return 2 * super().loss(batch)


class EveryOther(Classification):
    def split(self, data):
        splits = super().split(data)
        halved = Split(splits.train.images[::2], splits.train.labels[::2])
        return type(splits)(halved, splits.validation, splits.test, splits.classes)


class Built(Classification):
    """Its runs were stored with a task builder. It is ported as the changelog says."""


def read_with_gallery(data_dir, cache_dir):
    labels = np.arange(96) // 12
    images = np.random.RandomState(0).randint(100, size=(96, 8, 8, 3)) + 20 * labels[:, None, None, None]
    train, test = (Split(images[rows].astype(np.uint8), labels[rows]) for rows in (slice(48), slice(48, 96)))
    is_test, is_third = np.arange(96) >= 48, np.arange(96) % 3 == 0
    return ImageData(train, test, 8, is_query=is_test & is_third, is_gallery=is_test & ~is_third)
