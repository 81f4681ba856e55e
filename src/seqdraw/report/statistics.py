"""Paired intervals, and the dips and peaks of a curve."""

import math
from collections.abc import Mapping
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import stdtrit


class Difference(NamedTuple):
    seeds: int
    mean: float | None = None
    low: float | None = None
    high: float | None = None


def paired_difference(first: Mapping[int, float], second: Mapping[int, float]) -> Difference:
    """The 95% t-interval of first minus second, over the seeds that both have. One seed gives no interval."""
    differences = [first[seed] - second[seed] for seed in first if seed in second]
    if (count := len(differences)) < 2:
        return Difference(count, *differences)
    reach = float(stdtrit(count - 1, 0.975)) * stdev(differences) / math.sqrt(count)
    return Difference(count, mean := fmean(differences), mean - reach, mean + reach)


class Dip(NamedTuple):
    depth: float
    epoch: float | None


def deepest_dip(curve: Mapping[float, float], start: float = 0, end: float = math.inf) -> Dip:
    """How far a point from `start` to `end` lies below the best both before and after it.

    So neither a slow start nor a decline that never recovers is a dip.
    """
    epochs, values = sorted(curve), [curve[epoch] for epoch in sorted(curve)]
    dips = [
        Dip(min(max(values[: place + 1]), max(values[place:])) - values[place], epoch)
        for place, epoch in enumerate(epochs)
        if start <= epoch <= end
    ]
    return max([Dip(0.0, None), *dips], key=lambda dip: dip.depth)


def peak_epoch(curve: Mapping[float, float]) -> float:
    """The first, if it peaks twice."""
    return max(sorted(curve), key=curve.__getitem__)
