"""The paired test behind every interval."""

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

    def __str__(self) -> str:
        interval = "" if self.low is None else f" [{self.low:+.2f}, {self.high:+.2f}]"
        return "" if self.mean is None else f"{self.mean:+.2f}{interval}"


def paired_difference(first: Mapping[int, float], second: Mapping[int, float]) -> Difference:
    """The 95% t-interval of first minus second, over the seeds that both have. One seed gives no interval."""
    differences = [first[seed] - second[seed] for seed in sorted(first) if seed in second]
    if (count := len(differences)) < 2:
        return Difference(count, *differences)
    reach = float(stdtrit(count - 1, 0.975)) * stdev(differences) / math.sqrt(count)
    mean = fmean(differences)
    return Difference(count, mean, mean - reach, mean + reach)
