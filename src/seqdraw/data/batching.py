"""Which images make up each batch of an epoch."""

import math

import numpy as np

from seqdraw.data.images import Array
from seqdraw.errors import UserError


def in_batches(indices: Array, batch_size: int) -> list[Array]:
    """A last batch of one image joins the one before, for batch norm's sake."""
    return np.split(indices, list(range(batch_size, len(indices) - 1, batch_size)))


class BalancedBatches:
    """Batches of `per_class` images from each of several classes, or more if there are too few classes."""

    def __init__(self, labels: Array, batch_size: int, per_class: int, steps: int | None = None) -> None:
        """An epoch has `steps` batches, or else as many as the images would fill."""
        order = np.argsort(labels, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
        self.classes = [group for group in groups if len(group) > 1]
        if len(self.classes) < 2:
            raise UserError("Fewer than two training classes have two images. Retrieval needs more data.")
        self.batch_size = min(batch_size, sum(map(len, self.classes)))
        self.per_class = per_class
        self.steps = steps or max(1, len(labels) // self.batch_size)

    def most_of_a_class(self) -> int:
        """In any batch. It is highest when the batch has drawn the smallest classes."""
        sizes, most = np.sort([len(members) for members in self.classes])[: self.batch_size], self.per_class
        while np.minimum(sizes, most).sum() < self.batch_size:
            most += 1
        return most

    def epoch(self, random: np.random.RandomState) -> list[Array]:
        return [self._batch(random) for _ in range(self.steps)]

    def _batch(self, random: np.random.RandomState) -> Array:
        """Take `per_class` from each class in turn, then go round again, one at a time."""
        chosen = [self.classes[index] for index in random.permutation(len(self.classes))[: self.batch_size]]
        turns = [np.maximum(np.arange(len(members)) - self.per_class + 1, 0) for members in chosen]
        images = np.concatenate([random.permutation(members) for members in chosen])
        return images[np.argsort(np.concatenate(turns), kind="stable")[: self.batch_size]]


class BatchesWithReplacement(BalancedBatches):
    """Batches as the code of PADS draws them: `per_class` images of a class at a time, and both with replacement.

    Only the two classes that came last cannot come next.
    """

    def most_of_a_class(self) -> int:
        return self.per_class * math.ceil(self._groups / (1 + self._barred))

    @property
    def _groups(self) -> int:
        return math.ceil(self.batch_size / self.per_class)

    @property
    def _barred(self) -> int:
        return min(2, len(self.classes) - 1)

    def _batch(self, random: np.random.RandomState) -> Array:
        drawn: list[int] = []
        while len(drawn) < self._groups:
            chosen = random.randint(len(self.classes))
            if chosen not in drawn[-self._barred :]:
                drawn.append(chosen)
        images = np.concatenate([random.choice(self.classes[chosen], self.per_class) for chosen in drawn])
        return images[: self.batch_size]
