"""Every class's loss and their gradient as two CPU kernels. They follow `portable.py`."""

import math
from functools import partial
from typing import Any

import numpy as np
from numba import njit
from torch import Tensor

from seqdraw.losses.wswr.exact import quadrature
from seqdraw.losses.wswr.exact.cpu_steps import (
    TABLE,
    Array,
    add_heavy_slopes,
    add_light_polynomial,
    aligned,
    count_light,
    count_suffixes,
    find_largest,
    most_heavy,
    single_nodes,
    split_clocks,
    step,
    sum_powers,
)
from seqdraw.losses.wswr.exact.quadrature import POWERS
from seqdraw.losses.wswr.lanes import FLUSH_DENORMALS, LANES, double, exp, load, single, store, swap_float_mode, total
from seqdraw.losses.wswr.threads import for_row_ranges


def losses_and_integrals(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    losses, integrals = logits.new_empty(logits.shape), logits.new_empty(logits.shape)
    _run(_integrate, k, logits, losses, integrals)
    return losses, integrals


def gradient_of_sum(logits: Tensor, marks: Tensor, k: int) -> tuple[Tensor]:
    gradient = logits.new_empty(logits.shape)
    _run(_differentiate, k, logits, marks, gradient)
    return (gradient,)


def _run(kernel: Any, k: int, *tensors: Tensor) -> None:
    rows, classes = tensors[0].shape
    times, node_weights = single_nodes(k)
    arguments = (*(tensor.numpy() for tensor in tensors), k, quadrature.light_threshold(k), times, node_weights)
    for_row_ranges(partial(kernel, *arguments), rows, 1000 + 8 * classes + k * k * len(times) // 3)


@step
def _fill(row: Array, values: Array, padding: float) -> None:
    for index in range(len(values)):
        row[index] = values[index]
    row[len(values) :] = padding


@step
def _accumulate(counts: Array) -> None:
    for count in range(1, len(counts) // LANES):
        store(counts, count, load(counts, count) + load(counts, count - 1))


@step
def _polynomial(coefficients: Array, weight: Any) -> Any:
    value = single(0.0)
    for order in range(POWERS - 1, -1, -1):
        value = value * weight + coefficients[order]
    return value


@step
def _early(heavy: Array, clock: int, k: int) -> bool:
    """Whether the clock may ring before the first node. Only one of the k - 1 largest can."""
    return clock < k - 1 and heavy[clock] > 1


@njit(cache=True, nogil=True, error_model="numpy")
def _integrate(
    logits: Array,
    losses: Array,
    integrals: Array,
    k: int,
    threshold: float,
    times: Array,
    node_weights: Array,
    start: int,
    stop: int,
) -> None:
    classes = logits.shape[1]
    capacity = most_heavy(k, threshold, classes)
    row, prefix = aligned(-(-classes // LANES)), aligned(k)
    silences, suffixes = aligned(capacity), aligned((capacity + 1) * k)
    largest, heavy_classes = np.empty(k, np.float32), np.empty(capacity, np.intp)
    heavy, heavy_integrals = np.empty(capacity, np.float32), np.empty(capacity, np.float32)
    sums, coefficients = np.empty(POWERS + 1), np.empty(POWERS, np.float32)
    odds_sums, light_counts = np.empty((POWERS + 1) * LANES), np.empty(k * LANES)
    float_mode = swap_float_mode(-1, FLUSH_DENORMALS)
    for sample in range(start, stop):
        _fill(row, logits[sample], -np.inf)
        broken = not find_largest(row, largest, heavy_classes)
        if broken or largest[k - 1] == -np.inf:  # Too few classes to fill k draws.
            integrals[sample] = 1
            for index in range(classes):
                losses[sample, index] = np.nan if broken else 0 if row[index] > -np.inf else np.inf
            continue

        pivot, log_mass, count = split_clocks(row, np.float32(-np.inf), largest, threshold, heavy, heavy_classes)
        sum_powers(row, sums)
        heavy_integrals[:] = 0
        coefficients[:] = 0
        for vector in range(len(times) // LANES):
            time, measure = load(times, vector), load(node_weights, vector)
            count_light(sums, times, vector, odds_sums, light_counts)
            _accumulate(light_counts)
            for rung in range(k):
                store(suffixes, count * k + rung, load(light_counts, rung))
            count_suffixes(heavy, count, k, time, silences, suffixes)
            add_heavy_slopes(count, k, measure, silences, suffixes, prefix, heavy_integrals)
            add_light_polynomial(suffixes, k, time, measure, coefficients)
            for clock in range(count):
                if _early(heavy, clock, k):
                    heavy_integrals[clock] -= total(measure * load(silences, clock))

        for vector in range(len(row) // LANES):
            store(row, vector, _polynomial(coefficients, load(row, vector)))
        for clock in range(count):
            row[heavy_classes[clock]] = heavy_integrals[clock] + (1 / heavy[clock] if _early(heavy, clock, k) else 0)
        for index in range(classes):
            integrals[sample, index] = row[index]
            losses[sample, index] = max(log_mass - (logits[sample, index] - pivot) - math.log(row[index]), 0.0)
        for clock in range(count):
            if _early(heavy, clock, k):  # Its weight may be clamped.
                losses[sample, heavy_classes[clock]] = max(-math.log(heavy[clock] * row[heavy_classes[clock]]), 0.0)
    swap_float_mode(0, float_mode)


@step
def _sum_marked_powers(light: Array, marks: Array, sums: Array) -> None:
    """Overwrites `marks`."""
    for order in range(POWERS):
        summed = double(0.0)
        for vector in range(len(light) // LANES):
            summed += load(marks, vector)
            store(marks, vector, load(marks, vector) * load(light, vector))
        sums[order] = total(summed)


@step
def _mark_light(sums: Array, time: Any, counts: Array, factors: Array, marked: Array, first: int) -> None:
    """Write the marked light counts from vector `first` on."""
    factors[:] = 0
    power = double(1.0)
    for order in range(POWERS):
        for degree in range(order + 1):
            store(factors, degree, load(factors, degree) + power * (sums[order] * TABLE[degree, order]))
        power *= time
    for count in range(len(counts) // LANES):
        value = double(0.0)
        for degree in range(min(count + 1, POWERS)):
            value += load(factors, degree) * load(counts, count - degree)
        store(marked, first + count, value)


@step
def _count_both_suffixes(
    heavy: Array, marks: Array, count: int, k: int, time: Any, silences: Array, plain: Array, marked: Array
) -> None:
    """As `count_suffixes`, with the marked counts beside the plain ones."""
    for clock in range(count - 1, -1, -1):
        silent = exp(time * -heavy[clock])
        rang, mark = 1.0 - silent, silent * marks[clock]
        store(silences, clock, silent)
        fewer = fewer_marked = single(0.0)
        for at in range(clock * k, (clock + 1) * k):
            same, same_marked = load(plain, at + k), load(marked, at + k)
            store(plain, at, same * silent + fewer * rang)
            store(marked, at, same_marked * silent + fewer_marked * rang + same * mark)
            fewer, fewer_marked = same, same_marked


@step
def _add_heavy_gradient(
    heavy: Array,
    marks: Array,
    count: int,
    k: int,
    time: Any,
    measure: Any,
    silences: Array,
    plain: Array,
    marked: Array,
    prefixes: Array,
    gradient: Array,
) -> None:
    """`prefixes` is room for the plain prefix and, after it, the marked one."""
    prefixes[:] = 0
    store(prefixes, 0, 1.0)
    for clock in range(count):
        silent = load(silences, clock)
        rang, mark = 1.0 - silent, silent * marks[clock]
        in_time = one_short = fewer = fewer_marked = single(0.0)
        top = (clock + 2) * k - 1
        for before in range(min(clock + 2, k)):
            same, same_marked = load(prefixes, before), load(prefixes, k + before)
            after = load(plain, top - before)
            in_time += same * after
            one_short += (same - fewer) * load(marked, top - before) + (same_marked - fewer_marked) * after
            store(prefixes, before, same * silent + fewer * rang)
            store(prefixes, k + before, same_marked * silent + fewer_marked * rang + same * mark)
            fewer, fewer_marked = same, same_marked
        if _early(heavy, clock, k):
            in_time -= 1.0
        exposure = time * heavy[clock]
        gradient[clock] += total(measure * (silent * exposure * one_short - mark * (1.0 - exposure) * in_time))


@njit(cache=True, nogil=True, error_model="numpy")
def _differentiate(
    logits: Array,
    marks: Array,
    gradient: Array,
    k: int,
    threshold: float,
    times: Array,
    node_weights: Array,
    start: int,
    stop: int,
) -> None:
    classes = logits.shape[1]
    capacity = most_heavy(k, threshold, classes)
    row, row_marks, prefixes = aligned(-(-classes // LANES)), aligned(-(-classes // LANES)), aligned(2 * k)
    silences, plain, marked = aligned(capacity), aligned((capacity + 1) * k), aligned((capacity + 1) * k)
    largest, heavy_classes = np.empty(k, np.float32), np.empty(capacity, np.intp)
    heavy, heavy_marks = np.empty(capacity, np.float32), np.empty(capacity, np.float32)
    heavy_gradient, sums, marked_sums = np.empty(capacity, np.float32), np.empty(POWERS + 1), np.empty(POWERS)
    own, on_others = np.empty(POWERS, np.float32), np.empty(POWERS, np.float32)
    factors, light_counts = np.empty((POWERS + 1) * LANES), np.empty(k * LANES)
    float_mode = swap_float_mode(-1, FLUSH_DENORMALS)
    for sample in range(start, stop):
        _fill(row, logits[sample], -np.inf)
        broken = not find_largest(row, largest, heavy_classes)
        if broken or largest[k - 1] == -np.inf:
            gradient[sample] = np.nan if broken else 0
            continue

        _, _, count = split_clocks(row, np.float32(-np.inf), largest, threshold, heavy, heavy_classes)
        sum_powers(row, sums)
        _fill(row_marks, marks[sample], 0.0)
        for clock in range(count):
            heavy_marks[clock], row_marks[heavy_classes[clock]] = row_marks[heavy_classes[clock]], 0
        _sum_marked_powers(row, row_marks, marked_sums)
        heavy_gradient[:] = 0
        own[:] = 0
        on_others[:] = 0
        for vector in range(len(times) // LANES):
            time, measure = load(times, vector), load(node_weights, vector)
            count_light(sums, times, vector, factors, light_counts)
            _accumulate(light_counts)
            for rung in range(k):
                store(plain, count * k + rung, load(light_counts, rung))
            _mark_light(marked_sums, time, light_counts, factors, marked, count * k)
            _count_both_suffixes(heavy, heavy_marks, count, k, time, silences, plain, marked)
            _add_heavy_gradient(
                heavy, heavy_marks, count, k, time, measure, silences, plain, marked, prefixes, heavy_gradient
            )
            for rung in range(k - 1, 0, -1):  # From "at most" to "exactly".
                store(marked, rung, load(marked, rung) - load(marked, rung - 1))
            add_light_polynomial(plain, k, time, measure, own)
            add_light_polynomial(marked, k, time, measure * time, on_others)

        for order in range(POWERS):
            own[order] *= order + 1
        _fill(row_marks, marks[sample], 0.0)
        for vector in range(len(row) // LANES):
            weight = load(row, vector)
            store(
                row,
                vector,
                weight * _polynomial(on_others, weight) - load(row_marks, vector) * _polynomial(own, weight),
            )
        for clock in range(count):
            row[heavy_classes[clock]] = heavy_gradient[clock]
        for index in range(classes):
            gradient[sample, index] = row[index]
    swap_float_mode(0, float_mode)
