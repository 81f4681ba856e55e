"""Every class's loss in batched PyTorch operations: fixed shapes, any device, fp32 or fp64.

Counts are cumulative here: entry j of (k, batch, nodes) is the chance that at most j clocks rang.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.losses.wswr.exact import quadrature
from seqdraw.losses.wswr.exact.portable import Clocks, constants, light_counts, split_clocks
from seqdraw.losses.wswr.exact.quadrature import POWERS

# Bounds the memory at large k: rows go in groups whose prefixes hold this many probabilities.
_PREFIX_ENTRIES = 2**24


def losses_and_integrals(logits: Tensor, k: int) -> tuple[Tensor, ...]:
    """-log J_c and I_c, each (batch, classes)."""
    return _in_groups(_integrate, k, _with_masked_class(logits))


def gradient_of_sum(logits: Tensor, marks: Tensor, k: int) -> tuple[Tensor, ...]:
    """The gradient of the sum of g_c (-log J_c), where `marks` is g_c / I_c."""
    return _in_groups(_differentiate, k, _with_masked_class(logits), F.pad(marks, (0, 1)))


def _with_masked_class(logits: Tensor) -> Tensor:
    """The extra class stands where `split_clocks` expects the label, and is cut from the results."""
    return F.pad(logits, (0, 1), value=-math.inf)


def _in_groups(function: Callable[..., tuple[Tensor, ...]], k: int, *tensors: Tensor) -> tuple[Tensor, ...]:
    dtype, classes = tensors[0].dtype, tensors[0].shape[1]
    double = dtype == torch.float64 or k > 100  # The light classes' series leaves fp32's range.
    per_row = quadrature.heavy_count(k, classes, double) * k * len(quadrature.nodes(k, double)[0])
    rows = max(1, _PREFIX_ENTRIES // per_row)
    groups = zip(*((tensor.double() if double else tensor).split(rows) for tensor in tensors), strict=True)
    results = zip(*(function(*group, k) for group in groups), strict=True)
    return tuple(torch.cat([part[:, :-1] for part in parts]).to(dtype) for parts in results)


def _constants(logits: Tensor, k: int) -> tuple[Tensor, ...]:
    # The few nodes of k = 2 would miss fp64's tolerance for a clock that rings early.
    return constants(max(k, 3), logits.dtype, logits.device)


def _clocks(logits: Tensor, k: int) -> Clocks:
    return split_clocks(logits, logits.new_full(logits.shape[:1], logits.shape[1] - 1, dtype=torch.long), k)


def _integrate(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    times, measure, table = _constants(logits, k)
    clocks = _clocks(logits, k)
    exposure = clocks.heavy.T[:, :, None] * times
    seed = light_counts(clocks.light, times, table, k).cumsum(0)
    (prefixes,), (suffixes,), (everyone,) = _add_clocks(seed[None], exposure)

    early = clocks.heavy > 1
    in_time = (prefixes * suffixes).sum(1) - early.T[:, :, None].to(logits.dtype)
    heavy = (measure * (-exposure).exp() * in_time).sum(2).T + clocks.heavy.reciprocal().where(early, 0.0)
    light = _polynomial(_light_coefficients(everyone, measure, times, table), clocks.light)
    integrals = light.scatter(1, clocks.heavy_classes, heavy)

    # Weights are clamped from above, so a heavy class's J is formed from the one that was used.
    losses = -(logits - clocks.pivot - clocks.log_mass) - integrals.log()
    heavy_losses = (-(clocks.heavy * heavy).log()).where(early, losses.gather(1, clocks.heavy_classes))
    return losses.scatter(1, clocks.heavy_classes, heavy_losses).clamp_min(0), integrals


def _differentiate(logits: Tensor, marks: Tensor, k: int) -> tuple[Tensor]:
    times, measure, table = _constants(logits, k)
    clocks = _clocks(logits, k)
    exposure = clocks.heavy.T[:, :, None] * times
    silent = (-exposure).exp()
    heavy_marks = marks.gather(1, clocks.heavy_classes).T[:, :, None]
    seed = light_counts(clocks.light, times, table, k).cumsum(0)
    marked_seed = _marked_light_counts(seed, clocks.light, marks.scatter(1, clocks.heavy_classes, 0.0), times, table)
    prefixes, suffixes, everyone = _add_clocks(torch.stack([seed, marked_seed]), exposure, heavy_marks * silent)

    in_time = (prefixes[0] * suffixes[0]).sum(1) - (clocks.heavy > 1).T[:, :, None].to(logits.dtype)
    one_short = (_not_cumulative(prefixes, 2) * suffixes.flip(0)).sum((0, 2))
    heavy = (measure * silent * (exposure * one_short - heavy_marks * (1 - exposure) * in_time)).sum(2).T

    orders = torch.arange(1, POWERS + 1, device=logits.device)[:, None]
    own = _polynomial(_light_coefficients(everyone[0], measure, times, table) * orders, clocks.light)
    coefficients = _light_coefficients(_not_cumulative(everyone[1], 0), measure * times, times, table)
    light = clocks.light * _polynomial(coefficients, clocks.light) - marks * own
    return (light.scatter(1, clocks.heavy_classes, heavy),)


def _add_clocks(seeds: Tensor, exposure: Tensor, marks: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The counts before and after each heavy clock, (kinds, clocks, k, batch, nodes), and those of all clocks.

    The kinds are plain and, with `marks`, marked. `seeds` has the light clocks', which start the suffixes.
    Suffixes come with their counts reversed, so that a product with a prefix sums to count k - 1.
    """

    def from_both_ends(per_clock: Tensor) -> Tensor:
        return torch.stack([per_clock, per_clock.flip(0)], dim=1)[:, :, None]

    kinds, k, *rest = seeds.shape
    # A row of zeros below count 0 makes adding a clock one operation, for both directions.
    chain = seeds.new_zeros(len(exposure) + 1, kinds, 2, k + 1, *rest)
    chain[0, 0, 0, 1].fill_(1)
    chain[0, :, 1, 1:].copy_(seeds)
    counts, fewer = chain[:, :, :, 1:], chain[:, :, :, :-1]
    both_marks = None if marks is None else from_both_ends(marks)
    for clock, rang in enumerate(from_both_ends(-torch.expm1(-exposure))):
        torch.lerp(counts[clock], fewer[clock], rang, out=counts[clock + 1])
        if both_marks is not None:
            counts[clock + 1, 1].addcmul_(counts[clock, 0], both_marks[clock])
    return counts[:-1, :, 0].transpose(0, 1), counts[:-1, :, 1].flip(0, 2).transpose(0, 1), counts[-1, :, 1]


def _not_cumulative(counts: Tensor, axis: int) -> Tensor:
    return counts.diff(dim=axis, prepend=torch.zeros_like(counts.narrow(axis, 0, 1)))


def _powers(base: Tensor) -> Tensor:
    """The powers 0 to POWERS - 1, along a new first axis."""
    return torch.cat([torch.ones_like(base)[None], base.expand(POWERS - 1, *base.shape)]).cumprod(0)


def _marked_light_counts(counts: Tensor, light: Tensor, marks: Tensor, times: Tensor, table: Tensor) -> Tensor:
    """Leaving a light clock out is a series in its weight, so all of them take a few marked power sums."""
    moments = (_powers(light) * marks).sum(2, keepdim=True) * _powers(times)[:, None]
    factors = (table[:POWERS, :POWERS, None, None] * moments).sum(1)
    windows = F.pad(counts, (0, 0, 0, 0, POWERS - 1, 0)).unfold(0, POWERS, 1)
    return (windows * factors.flip(0).permute(1, 2, 0)).sum(3)


def _light_coefficients(counts: Tensor, measure: Tensor, times: Tensor, table: Tensor) -> Tensor:
    """Of the polynomial in w that integrates exp(-w t) times count k - 1 without that clock: (POWERS, batch)."""
    top_counts = counts.flip(0)[:POWERS]
    series = (table[: len(top_counts), :POWERS, None, None] * top_counts[:, None]).sum(0)
    return (series * (measure * _powers(times))[:, None]).sum(2)


def _polynomial(coefficients: Tensor, light: Tensor) -> Tensor:
    value = coefficients[-1, :, None].expand_as(light)
    for order in reversed(range(POWERS - 1)):
        value = torch.addcmul(coefficients[order, :, None], value, light)
    return value
