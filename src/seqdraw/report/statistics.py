"""The dips of Dou et al.'s Figure 2 and the peaks of their Table 4, from a metric's values by epoch."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

Curve = Mapping[float, float]
NO_CURVE = "with no curve"


class Dip(NamedTuple):
    depth: float
    epoch: float | None


def deepest_dip(curve: Curve, start: float = 0, end: float = math.inf) -> Dip:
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


def can_dip(curve: Curve) -> bool:
    """A dip needs a point on either side, so a curve read only at its ends says nothing."""
    return len(curve) > 2


def dip_depth(curve: Curve) -> float | None:
    return deepest_dip(curve).depth if can_dip(curve) else None


def early_dip(curve: Curve) -> float | None:
    """In the second quarter of the run, which holds epoch 15 of 40. A curve never read there says nothing."""
    start, end = max(curve) / 4, max(curve) / 2
    was_read = can_dip(curve) and any(start <= epoch <= end for epoch in curve)
    return deepest_dip(curve, start, end).depth if was_read else None


def peak_epoch(curve: Curve) -> float:
    """The first, if it peaks twice."""
    return max(sorted(curve), key=curve.__getitem__)


class Statistic(NamedTuple):
    of: Callable[[Curve], float | None]
    caption: str
    lacking: str = NO_CURVE

    def why_lacking(self, curve: Curve) -> str:
        return self.lacking if can_dip(curve) else NO_CURVE


STATISTICS = {
    "dip": Statistic(dip_depth, "Depth of each curve's deepest dip, in points"),
    "dip_epoch": Statistic(lambda curve: deepest_dip(curve).epoch, "Epoch of that dip", "with no dip"),
    "early_dip": Statistic(early_dip, "Depth of the deepest dip in the second quarter of the run, in points"),
    "peak_epoch": Statistic(peak_epoch, "The epoch at which each peaks"),
}
