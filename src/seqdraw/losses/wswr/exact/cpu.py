"""The exact loss as one fused CPU kernel: nodes across SIMD lanes, rows across threads.

It follows `portable.py`, except that each row keeps only the heavy classes that it has.
"""

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from seqdraw.losses.wswr.exact import quadrature
from seqdraw.losses.wswr.exact.quadrature import MAX_LOG_WEIGHT, POWERS
from seqdraw.losses.wswr.lanes import (
    FLUSH_DENORMALS,
    LANES,
    any_above,
    double,
    exp,
    load,
    maximum,
    single,
    store,
    swap_float_mode,
    total,
)
from seqdraw.losses.wswr.threads import for_row_ranges

Array = NDArray[Any]
_TABLE = quadrature.series_table()
_step = njit(error_model="numpy", forceinline=True)


def loss_and_gradient(logits: Tensor, target: Tensor, k: int) -> tuple[Tensor, Tensor]:
    rows, classes = logits.shape
    loss, gradient = logits.new_empty(rows), logits.new_empty(rows, classes)
    times, node_weights = _nodes(k)
    arrays = (logits.numpy(), target.numpy(), loss.numpy(), gradient.numpy())
    kernel = partial(_rows, *arrays, k, quadrature.light_threshold(k), times, node_weights)
    for_row_ranges(kernel, rows, nanoseconds_per_row=500 + 2 * classes + k * k * len(times) // 5)
    return loss, gradient


@cache
def _nodes(k: int) -> tuple[Array, ...]:
    return tuple(array.astype(np.float32) for array in quadrature.nodes(k))


@_step
def _find_largest(row: Array, values: Array, classes: Array) -> bool:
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


@_step
def _split_clocks(
    row: Array, label: float, largest: Array, threshold: float, heavy: Array, heavy_classes: Array
) -> tuple[float, int]:
    """Turn the logits in `row` into the light weights. Returns the label's log weight and the heavy count."""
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
    return label - pivot - math.log(mass), count


@_step
def _power_sums(light: Array, sums: Array) -> None:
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


@_step
def _light_counts(sums: Array, times: Array, vector: int, odds_sums: Array, counts: Array) -> None:
    """How many light clocks rang, by Newton's identities, in fp64 for its range."""
    k = len(counts) // LANES
    time = power = double(load(times, vector))
    odds_sums[:] = 0
    for order in range(1, POWERS + 1):
        moment = power * sums[order]
        for degree in range(1, min(order + 1, k)):
            store(odds_sums, degree, load(odds_sums, degree) + moment * _TABLE[degree, order])
        power *= time
    for lane in range(LANES):
        counts[lane] = math.exp(-sums[1] * times[vector * LANES + lane])
    for count in range(1, k):
        value = double(0.0)
        for degree in range(1, min(count, POWERS) + 1):
            value += load(odds_sums, degree) * load(counts, count - degree)
        store(counts, count, value * (-1 / count))


@_step
def _suffix_counts(heavy: Array, count: int, k: int, time: Any, silences: Array, suffixes: Array) -> None:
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


@_step
def _heavy_gradient(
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


@_step
def _too_few_rang(heavy_counts: Array, light_counts: Array, first: int, k: int) -> Any:
    """F(t), the chance that at most k - 1 clocks rang. The light counts start at vector `first`."""
    chance = light_at_most = single(0.0)
    for rung in range(k):
        light_at_most += load(light_counts, first + rung)
        chance += light_at_most * load(heavy_counts, k - 1 - rung)
    return chance


@_step
def _light_polynomial(counts: Array, k: int, time: Any, weighted_time: Any, coefficients: Array) -> None:
    for order in range(POWERS):
        series = single(0.0)
        for degree in range(min(order + 1, k)):
            series += load(counts, k - 1 - degree) * _TABLE[degree, order]
        coefficients[order] += total(series * weighted_time)
        weighted_time *= time


@_step
def _light_gradient(light: Array, coefficients: Array) -> float:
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


@_step
def _aligned(vectors: int) -> Array:
    """Room for fp32 vectors that do not straddle cache lines."""
    memory = np.empty((vectors + 1) * LANES, np.float32)
    start = np.intp(-np.intp(memory.ctypes.data) % 64 // 4)
    return memory[start : start + vectors * LANES]


@njit(cache=True, nogil=True, error_model="numpy")
def _rows(
    logits: Array,
    target: Array,
    loss: Array,
    gradient: Array,
    k: int,
    threshold: float,
    times: Array,
    node_weights: Array,
    start: int,
    stop: int,
) -> None:
    classes = logits.shape[1]
    capacity = k + int(min(1 / threshold + 1, classes))
    row, prefix = _aligned(-(-classes // LANES)), _aligned(k)
    silences, suffixes = _aligned(capacity), _aligned((capacity + 1) * k)
    largest, heavy_classes = np.empty(k, np.float32), np.empty(capacity, np.intp)
    heavy, slopes = np.empty(capacity, np.float32), np.empty(capacity, np.float32)
    sums, coefficients = np.empty(POWERS + 1), np.empty(POWERS, np.float32)
    odds_sums, light_counts = np.empty((POWERS + 1) * LANES), np.empty(k * LANES)
    float_mode = swap_float_mode(-1, FLUSH_DENORMALS)
    for sample in range(start, stop):
        label_class = target[sample]
        loss[sample] = np.nan
        if not 0 <= label_class < classes:
            gradient[sample] = np.nan
            continue
        label = logits[sample, label_class]
        for index in range(classes):
            row[index] = logits[sample, index]
        row[classes:] = -np.inf
        row[label_class] = -np.inf
        if not (label < np.inf and _find_largest(row, largest, heavy_classes)):
            gradient[sample] = np.nan
            continue
        if largest[k - 1] == -np.inf:  # Too few rivals to fill k draws.
            loss[sample] = 0 if label > -np.inf else np.inf
            gradient[sample] = 0
            continue

        log_label, count = _split_clocks(row, label, largest, threshold, heavy, heavy_classes)
        _power_sums(row, sums)
        integral, label_weight = 0.0, math.exp(log_label)
        slopes[:] = 0
        coefficients[:] = 0
        for vector in range(len(times) // LANES):
            time = load(times, vector)
            measure = load(node_weights, vector) * exp(time * -label_weight)
            _light_counts(sums, times, vector, odds_sums, light_counts)
            for rung in range(k):
                store(suffixes, count * k + rung, load(light_counts, rung))
            _suffix_counts(heavy, count, k, time, silences, suffixes)
            _heavy_gradient(count, k, measure * time, silences, suffixes, prefix, slopes)
            integral += total(measure * _too_few_rang(prefix, suffixes, count * k, k))
            _light_polynomial(suffixes, k, time, measure * time, coefficients)

        loss[sample] = max(-log_label - math.log(integral), 0.0)
        for order in range(POWERS):
            coefficients[order] /= integral
        others = _light_gradient(row, coefficients)
        for clock in range(count):
            row[heavy_classes[clock]] = slopes[clock] * heavy[clock] / integral
            others += row[heavy_classes[clock]]
        row[label_class] = -others
        for index in range(classes):
            gradient[sample, index] = row[index]
    swap_float_mode(0, float_mode)
