"""The constants that every backend of the exact loss shares."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

# A clock this far above the time scale has rung before the first node.
MAX_LOG_WEIGHT = 30.0
# Power sums that stand for the light classes.
POWERS = 8


def node_count(k: int) -> int:
    """Nodes for fp32, in whole vectors of 16.

    The hardest rows have k - 1 classes about 5 above the rest: 16 nodes miss their gradient by 3e-4 at k = 5.
    """
    if k <= 50:
        return 16 if k <= 2 else 32 if k <= 15 else 48
    return 16 * math.ceil((7 * math.sqrt(k) + 8) / 16)


@cache
def nodes(k: int, double: bool = False) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Times and weights of the trapezoid rule in u, where log t = u - exp(-u)."""
    if double:
        u, step = np.linspace(-3.5, math.log(3 * k + 45), 3 * node_count(k), retstep=True)
    else:
        u, step = np.linspace(-2.7, math.log(2 * k + 22), node_count(k), retstep=True)
    times = np.exp(u - np.exp(-u))
    return times, step * times * (1 + np.exp(-u))


def light_threshold(k: int, double: bool = False) -> float:
    """Classes up to this weight are light: the power sums stand for them within the tolerance."""
    if k > 300:  # exp(-t), from which their series starts, would underflow even in fp64.
        return 0.0
    return 1 / ((2 * k + 6) * (16 if double else 1))


def heavy_count(k: int, classes: int, double: bool = False) -> int:
    """The most classes that can be heavy, as all but the k - 1 largest weigh 1 or less together."""
    threshold = light_threshold(k, double)
    return min(classes, k - 1 + round(1 / threshold)) if threshold else classes


@cache
def series_table() -> NDArray[np.float64]:
    """Entry [r, m] is the coefficient of a^m in (1 - exp(a))^r, for r and m up to POWERS."""
    factor = np.array([0.0] + [-1 / math.factorial(m) for m in range(1, POWERS + 1)])
    rows = [np.eye(POWERS + 1)[0]]
    for _ in range(POWERS):
        rows.append(np.convolve(rows[-1], factor)[: POWERS + 1])
    return np.stack(rows)
