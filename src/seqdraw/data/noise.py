"""Models of label noise. Each returns the new labels, and is drawn once for a run.

A model is passed those that it names of `labels`, `superclasses`, `seed`, `rate`, `num_classes` and `places`, and the
other keys of its YAML file. `rate` is the chance that a label is replaced by the model's, which may be the same one.
With one seed, the labels that change at a lower rate change alike at a higher one.
"""

from collections.abc import Callable

import numpy as np

from seqdraw.data.disk.noise_files import read_human_labels, read_transitions
from seqdraw.data.images import Array
from seqdraw.errors import UserError
from seqdraw.streams import stream


def superclass(labels: Array, superclasses: Array | None, rate: float, seed: int) -> Array:
    """A uniform class of the label's superclass (Feng et al., Section 5.2)."""
    if superclasses is None:
        raise UserError(
            f"This data set has no superclasses for noise to stay in. Use noise=symmetric noise.rate={rate:g}."
        )
    return noisy_labels(labels, superclasses, rate, seed)


def symmetric(labels: Array, num_classes: int, rate: float, seed: int) -> Array:
    """A uniform class."""
    return noisy_labels(labels, np.zeros(num_classes), rate, seed)


def pair(labels: Array, num_classes: int, rate: float, seed: int) -> Array:
    """The next class, and the first after the last (Han et al., 2018)."""
    replaced, _ = _draws(labels, rate, seed)
    return np.where(replaced, (labels + 1) % num_classes, labels)


def matrix(labels: Array, num_classes: int, rate: float, seed: int, file: str) -> Array:
    """A draw from the label's row of a transition matrix."""
    replaced, picks = _draws(labels, rate, seed)
    ends = read_transitions(file, num_classes).cumsum(1)
    drawn = labels.copy()
    for label in np.unique(labels):
        own = labels == label
        drawn[own] = np.searchsorted(ends[label], picks[own] * ends[label, -1], side="right")
    return np.where(replaced, drawn, labels)


def human(labels: Array, places: Callable[[], Array], num_classes: int, rate: float, seed: int, file: str) -> Array:
    """The label that a crowd worker gave the image in CIFAR-100N (Wei et al., 2022).

    `places()` gives each image's place in the files that it was read from, which must be the official one.
    """
    clean, noisy = read_human_labels(file)
    own = places()
    if own.max(initial=0) >= len(clean) or (clean[own] != labels).any():
        raise UserError(
            f"The training images are not in the order of {file}, so its labels would go to the wrong images. "
            "Use the official cifar-100-python or cifar-100-binary, which is downloaded if data_dir has no copy."
        )
    if noisy[own].max(initial=0) >= num_classes:
        raise UserError("noise=human has labels of all the classes. Drop dataset.max_classes.")
    replaced, _ = _draws(labels, rate, seed)
    return np.where(replaced, noisy[own], labels)


def noisy_labels(labels: Array, groups: Array, rate: float, seed: int) -> Array:
    """With probability `rate`, replace a label by a uniform class of its group. `groups` gives each class's."""
    replaced, picks = _draws(labels, rate, seed)
    members = np.argsort(groups, kind="stable")
    first, stop = (np.searchsorted(groups[members], groups[labels], side) for side in ("left", "right"))
    return np.where(replaced, members[first + (picks * (stop - first)).astype(np.int64)], labels)


def _draws(labels: Array, rate: float, seed: int) -> tuple[Array, Array]:
    """Which labels are replaced, and for each a uniform number to choose the new one by."""
    chosen, picks = stream(seed, "label noise").random_sample((2, len(labels)))
    return chosen < rate, picks
