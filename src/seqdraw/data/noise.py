"""Label noise, drawn once for a run."""

import numpy as np

from seqdraw.data.images import Array
from seqdraw.streams import stream


def noisy_labels(labels: Array, groups: Array, rate: float, seed: int) -> Array:
    """With probability `rate`, replace a label by a uniform class of its group, possibly itself.

    `groups` gives each class's group: its superclass, or one group for all for symmetric noise.
    With one seed, the labels changed at a lower rate are changed alike at a higher one.
    """
    chosen, picks = stream(seed, "label noise").random_sample((2, len(labels)))
    members = np.argsort(groups, kind="stable")
    first, stop = (np.searchsorted(groups[members], groups[labels], side) for side in ("left", "right"))
    return np.where(chosen < rate, members[first + (picks * (stop - first)).astype(np.int64)], labels)
