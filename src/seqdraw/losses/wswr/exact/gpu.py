"""The exact loss as a Triton kernel, one program per row. It follows `portable.py`.

A distribution of counts is a (counts, nodes) tile. Suffixes are kept reversed, entry a for the count
k - 1 - a, so that "exactly k - 1 rang" is an elementwise product with a prefix.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from seqdraw.losses.wswr.exact import portable, quadrature

POWERS = tl.constexpr(quadrature.POWERS)
NODES = tl.constexpr(16)


def loss_and_gradient(logits: Tensor, target: Tensor, k: int) -> tuple[Tensor, Tensor]:
    rows, classes = logits.shape
    clocks = portable.split_clocks(logits, target, k)
    times, node_weights, _ = portable.constants(k, torch.float32, logits.device)
    table = portable.constants(k, torch.float64, logits.device)[2]
    count = clocks.heavy.shape[1]
    sizes = tile_sizes(k, count, classes)
    suffixes = logits.new_empty(rows, count, sizes["COUNTS"], NODES.value)
    integral, heavy_gradient = logits.new_empty(rows), torch.empty_like(clocks.heavy)
    gradient = torch.empty_like(clocks.light)
    with torch.cuda.device_of(logits):
        integrate_row[(rows,)](
            *(clocks.log_label, clocks.heavy, clocks.light, times, node_weights, table, suffixes),
            *(integral, heavy_gradient, gradient, classes, count, k, len(times)),
            **sizes,
        )
    gradient.scatter_(1, clocks.heavy_classes, heavy_gradient)
    return portable.finish(clocks.log_label, integral, gradient, target)


def tile_sizes(k: int, heavy_count: int, classes: int) -> dict[str, int]:
    return {
        "COUNTS": max(triton.next_power_of_2(k), quadrature.POWERS),
        "HEAVY": triton.next_power_of_2(heavy_count),
        "BLOCK": min(triton.next_power_of_2(classes), 1024),
    }


@triton.jit
def _shifted(tile: tl.tensor, by: tl.constexpr, ROWS: tl.constexpr) -> tl.tensor:
    """Row a of the result is row a + by of the tile, or zero."""
    source = tl.broadcast_to(tl.arange(0, ROWS)[:, None] + by, (ROWS, NODES))
    inside = (source >= 0) & (source < ROWS)
    return tl.where(inside, tl.gather(tile, tl.where(inside, source, 0), 0), 0.0)


@triton.jit
def _power_sums(light: tl.tensor, classes: tl.tensor, BLOCK: tl.constexpr) -> tl.tensor:
    """Entry m is the sum of the weights to the power m + 1."""
    sums = tl.zeros((POWERS,), tl.float64)
    for start in range(0, classes, BLOCK):
        index = start + tl.arange(0, BLOCK)
        weight = tl.load(light + index, mask=index < classes, other=0.0)
        power = weight
        for order in tl.static_range(POWERS):
            sums += tl.where(tl.arange(0, POWERS) == order, tl.sum(power).to(tl.float64), 0.0)
            power *= weight
    return sums


@triton.jit
def _light_counts(sums: tl.tensor, time: tl.tensor, table: tl.tensor, k: tl.tensor, COUNTS: tl.constexpr) -> tl.tensor:
    """How many light clocks rang, reversed, by Newton's identities in fp64."""
    slot, rung = tl.arange(0, POWERS), tl.arange(0, COUNTS)[:, None]
    time = time.to(tl.float64)
    power = time
    odds_sums = tl.zeros((POWERS, NODES), tl.float64)
    for order in tl.static_range(POWERS):
        moment = tl.sum(tl.where(slot == order, sums, 0.0)) * power
        odds_sums += tl.load(table + (slot + 1) * (POWERS + 1) + order + 1)[:, None] * moment[None, :]
        power *= time
    latest = tl.exp(-tl.sum(tl.where(slot == 0, sums, 0.0)) * time)
    recent = tl.zeros((POWERS, NODES), tl.float64)
    counts = tl.zeros((COUNTS, NODES), tl.float32)
    for count in range(k):
        counts = tl.where(rung == k - 1 - count, latest.to(tl.float32)[None, :], counts)
        recent = tl.where(slot[:, None] == 0, latest[None, :], _shifted(recent, -1, POWERS))
        latest = -tl.sum(odds_sums * recent, 0) / (count + 1)
    return counts


@triton.jit(do_not_specialize=["classes", "count", "k", "nodes"])
def integrate_row(
    log_labels: tl.tensor,
    heavy: tl.tensor,
    light: tl.tensor,
    times: tl.tensor,
    node_weights: tl.tensor,
    table: tl.tensor,
    suffixes: tl.tensor,
    integrals: tl.tensor,
    heavy_gradient: tl.tensor,
    light_gradient: tl.tensor,
    classes: tl.tensor,
    count: tl.tensor,
    k: tl.tensor,
    nodes: tl.tensor,
    COUNTS: tl.constexpr,
    HEAVY: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    heavy += row * count
    light += row * classes
    lane, rung = tl.arange(0, NODES), tl.arange(0, COUNTS)
    slot, clocks = tl.arange(0, POWERS), tl.arange(0, HEAVY)
    tile = suffixes + row * count * COUNTS * NODES + rung[:, None] * NODES + lane[None, :]
    label_weight = tl.exp(tl.load(log_labels + row))
    sums = _power_sums(light, classes, BLOCK)

    integral = tl.zeros((NODES,), tl.float32)
    slopes = tl.zeros((HEAVY,), tl.float32)
    coefficients = tl.zeros((POWERS,), tl.float32)
    for first in range(0, nodes, NODES):
        time = tl.load(times + first + lane)
        measure = tl.load(node_weights + first + lane) * tl.exp(-label_weight * time)
        suffix = _light_counts(sums, time, table, k, COUNTS)
        for done in range(count):
            clock = count - 1 - done
            tl.store(tile + clock * COUNTS * NODES, suffix)
            silent = tl.exp(-tl.load(heavy + clock) * time)[None, :]
            suffix = suffix * silent + _shifted(suffix, 1, COUNTS) * (1 - silent)
        integral += measure * tl.sum(suffix, 0)
        tl.debug_barrier()

        prefix = tl.broadcast_to((rung == 0).to(tl.float32)[:, None], (COUNTS, NODES))
        for clock in range(count):
            exposure = tl.load(heavy + clock) * time
            silent = tl.exp(-exposure)[None, :]
            one_short = prefix * tl.load(tile + clock * COUNTS * NODES)
            slopes += tl.where(clocks == clock, tl.sum(one_short * silent * (exposure * measure)[None, :]), 0.0)
            prefix = prefix * silent + _shifted(prefix, -1, COUNTS) * (1 - silent)
        tl.debug_barrier()

        weighted_time = measure * time
        for order in tl.static_range(POWERS):
            series = tl.load(table + rung * (POWERS + 1) + order, mask=rung < POWERS, other=0.0).to(tl.float32)
            coefficients += tl.where(slot == order, tl.sum(series[:, None] * suffix * weighted_time[None, :]), 0.0)
            weighted_time *= time

    tl.store(integrals + row, tl.sum(integral))
    tl.store(heavy_gradient + row * count + clocks, slopes, mask=clocks < count)
    for start in range(0, classes, BLOCK):
        index = start + tl.arange(0, BLOCK)
        weight = tl.load(light + index, mask=index < classes, other=0.0)
        value = tl.zeros((BLOCK,), tl.float32)
        for order in tl.static_range(POWERS):
            value = (value + tl.sum(tl.where(slot == POWERS - 1 - order, coefficients, 0.0))) * weight
        tl.store(light_gradient + row * classes + index, value, mask=index < classes)
