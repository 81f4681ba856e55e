"""The steps that the exact loss's CPU kernels share, each on one row and one vector of nodes.

Numba's cache does not watch this file: after editing it, delete the kernels' `__pycache__`.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from seqdraw.losses.wswr.exact import quadrature
from seqdraw.losses.wswr.exact.quadrature import MAX_LOG_WEIGHT, POWERS
from seqdraw.losses.wswr.lanes import (
    LANES,
    any_above,
    double,
    exp,
    load,
    maximum,
    single,
    store,
    total,
)

Array = NDArray[Any]
TABLE = quadrature.series_table()
step = njit(error_model="numpy", forceinline=True)


@cache
def single_nodes(k: int) -> tuple[Array, ...]:
    return tuple(array.astype(np.float32) for array in quadrature.nodes(k))


@step
def most_heavy(k: int, threshold: float, classes: int) -> int:
    """Room for a row's heavy classes: its k largest, and the others whose share can pass the threshold."""
    return k + int(min(1 / threshold + 1, classes))


@step
def find_largest(row: Array, values: Array, classes: Array) -> bool:
    """Fill `values` with the row's largest entries, descending. False if the row has NaN or +inf."""
    last = len(values) - 1
    values[:] = -np.inf
    for vector in range(len(row) // LANES):
        if not any_above(load(row, vector), values[last]):
            continue
        for index in range(vector * LANES, (vector + 1) * LANES):
            value = row[index]
            if not value <= values[last]:
                if not value < np.inf:
                    return False
                slot = last
                while slot > 0 and values[slot - 1] < value:
                    values[slot], classes[slot] = values[slot - 1], classes[slot - 1]
                    slot -= 1
                values[slot], classes[slot] = value, index
    return True


@step
def split_clocks(
    row: Array, label: float, largest: Array, threshold: float, heavy: Array, heavy_classes: Array
) -> tuple[float, float, int]:
    """Turn the logits in `row` into the light weights.

    Returns a pivot, a log mass and the heavy count. A class's log weight is its logit less the first two.
    """
    count = len(largest) - 1
    pivot = max(label, largest[count])
    for slot in range(count):
        row[heavy_classes[slot]] = -np.inf
    masses = double(0.0)
    for vector in range(len(row) // LANES):
        weights = exp(load(row, vector) - pivot)
        store(row, vector, weights)
        masses += weights
    mass = total(masses) + math.exp(label - pivot)
    for slot in range(count):
        heavy[slot] = math.exp(min(largest[slot] - pivot, MAX_LOG_WEIGHT)) / mass
    for vector in range(len(row) // LANES):
        weights = load(row, vector) * (1 / mass)
        store(row, vector, weights)
        if any_above(weights, threshold):
            for index in range(vector * LANES, (vector + 1) * LANES):
                if row[index] > threshold:
                    heavy[count], heavy_classes[count] = row[index], index
                    row[index] = 0
                    count += 1
    return pivot, math.log(mass), count


@step
def sum_powers(light: Array, sums: Array) -> None:
    # The first sum sets the time scale; fp32 would drift over many classes.
    first = double(0.0)
    second = third = fourth = fifth = sixth = seventh = eighth = single(0.0)
    for vector in range(len(light) // LANES):
        weight = load(light, vector)
        square = weight * weight
        cube, quartic = square * weight, square * square
        first += weight
        second += square
        third += cube
        fourth += quartic
        fifth += quartic * weight
        sixth += cube * cube
        seventh += quartic * cube
        eighth += quartic * quartic
    sums[1] = total(first)
    for order, lanes in enumerate((second, third, fourth, fifth, sixth, seventh, eighth)):
        sums[order + 2] = total(lanes)


@step
def count_light(sums: Array, times: Array, vector: int, odds_sums: Array, counts: Array) -> None:
    """How many light clocks rang, by Newton's identities, in fp64 for its range."""
    k = len(counts) // LANES
    time = power = double(load(times, vector))
    odds_sums[:] = 0
    for order in range(1, POWERS + 1):
        moment = power * sums[order]
        for degree in range(1, min(order + 1, k)):
            store(odds_sums, degree, load(odds_sums, degree) + moment * TABLE[degree, order])
        power *= time
    for lane in range(LANES):
        counts[lane] = math.exp(-sums[1] * times[vector * LANES + lane])
    for count in range(1, k):
        value = double(0.0)
        for degree in range(1, min(count, POWERS) + 1):
            value += load(odds_sums, degree) * load(counts, count - degree)
        store(counts, count, value * (-1 / count))


@step
def count_suffixes(heavy: Array, count: int, k: int, time: Any, silences: Array, suffixes: Array) -> None:
    """Block i of `suffixes` counts the clocks from i on. Block `count`, the light ones, is given.

    Low counts are left out where the i clocks before cannot lift them into the top `POWERS`.
    """
    for clock in range(count - 1, -1, -1):
        silent = exp(time * -heavy[clock])
        rang = 1.0 - silent
        store(silences, clock, silent)
        lowest = max(k - POWERS - clock, 0)
        fewer = load(suffixes, (clock + 1) * k + lowest - 1) if lowest else single(0.0)
        for at in range(clock * k + lowest, (clock + 1) * k):
            same = load(suffixes, at + k)
            store(suffixes, at, same * silent + fewer * rang)
            fewer = same


@step
def add_heavy_slopes(
    count: int, k: int, weighted_time: Any, silences: Array, suffixes: Array, prefix: Array, slopes: Array
) -> None:
    """Add each heavy clock's gradient over its weight to `slopes`. Leaves their counts in `prefix`."""
    prefix[:] = 0
    store(prefix, 0, 1.0)
    for clock in range(count):
        silent = load(silences, clock)
        rang = 1.0 - silent
        one_short = fewer = single(0.0)
        top = (clock + 2) * k - 1
        for before in range(min(clock + 2, k)):
            same = load(prefix, before)
            one_short += same * load(suffixes, top - before)
            store(prefix, before, same * silent + fewer * rang)
            fewer = same
        slopes[clock] += total(one_short * silent * weighted_time)


@step
def too_few_rang(heavy_counts: Array, light_counts: Array, first: int, k: int) -> Any:
    """F(t), the chance that at most k - 1 clocks rang. The light counts start at vector `first`."""
    chance = light_at_most = single(0.0)
    for rung in range(k):
        light_at_most += load(light_counts, first + rung)
        chance += light_at_most * load(heavy_counts, k - 1 - rung)
    return chance


@step
def add_light_polynomial(counts: Array, k: int, time: Any, weighted_time: Any, coefficients: Array) -> None:
    for order in range(POWERS):
        series = single(0.0)
        for degree in range(min(order + 1, k)):
            series += load(counts, k - 1 - degree) * TABLE[degree, order]
        coefficients[order] += total(series * weighted_time)
        weighted_time *= time


@step
def light_gradient(light: Array, coefficients: Array) -> float:
    """Replace each light weight by its gradient, and return their sum."""
    summed = double(0.0)
    for vector in range(len(light) // LANES):
        weight, value = load(light, vector), single(0.0)
        for order in range(POWERS - 1, -1, -1):
            value = (value + coefficients[order]) * weight
        value = maximum(value, 0.0)
        store(light, vector, value)
        summed += value
    return total(summed)


@step
def aligned(vectors: int) -> Array:
    """Room for fp32 vectors that do not straddle cache lines."""
    memory = np.empty((vectors + 1) * LANES, np.float32)
    start = np.intp(-np.intp(memory.ctypes.data) % 64 // 4)
    return memory[start : start + vectors * LANES]
