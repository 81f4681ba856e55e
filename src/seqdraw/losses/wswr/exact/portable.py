"""The exact loss in batched PyTorch operations: fixed shapes, any device, fp32 or fp64.

Distributions of how many clocks rang have shape (k, batch, nodes), for the counts 0 to k - 1.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from seqdraw.losses.devices import built_once
from seqdraw.losses.wswr.exact import quadrature
from seqdraw.losses.wswr.exact.quadrature import MAX_LOG_WEIGHT, POWERS

# Bounds the memory at large k: rows go in groups that store this many probabilities.
_SUFFIX_ENTRIES = 2**26


class Clocks(NamedTuple):
    """Rates, in units of the mass of the label plus the other classes outside their k - 1 largest."""

    log_label: Tensor  # (batch,), unclamped
    heavy: Tensor  # (batch, heavy)
    heavy_classes: Tensor
    light: Tensor  # (batch, classes), zero for the label and the heavy classes
    pivot: Tensor  # (batch, 1): a class's log rate is its logit less this and less `log_mass`
    log_mass: Tensor


def split_clocks(logits: Tensor, target: Tensor, k: int) -> Clocks:
    count = quadrature.heavy_count(k, logits.shape[1], logits.dtype == torch.float64)
    label = logits.gather(1, target[:, None])
    others = logits.scatter(1, target[:, None], -math.inf)
    heavy, heavy_classes = others.topk(count, dim=1)
    pivot = torch.maximum(label, heavy[:, k - 1 : k]).clamp_min(torch.finfo(logits.dtype).min)
    # Adding 0 * the maximum makes NaN and +inf spread to the whole row.
    pivot = pivot + 0 * logits.amax(1, keepdim=True)
    heavy = (heavy - pivot).clamp_max(MAX_LOG_WEIGHT).exp()
    light = (others.scatter_(1, heavy_classes, -math.inf) - pivot).exp()
    mass = (label - pivot).exp() + heavy[:, k - 1 :].sum(1, keepdim=True) + light.sum(1, keepdim=True)
    mass = mass.clamp_min(1)  # Below 1 only if the label is masked too.
    log_mass = mass.log()
    return Clocks((label - pivot - log_mass).squeeze(1), heavy / mass, heavy_classes, light / mass, pivot, log_mass)


@built_once
def constants(k: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    """Node times, node weights and the series table, copied to the device once."""
    arrays = (*quadrature.nodes(k, dtype == torch.float64), quadrature.series_table())
    return tuple(torch.tensor(array, dtype=dtype).to(device) for array in arrays)


def loss_and_gradient(logits: Tensor, target: Tensor, k: int) -> tuple[Tensor, Tensor]:
    if k > 100 and logits.dtype == torch.float32:  # The light classes' series leaves fp32's range.
        loss, gradient = loss_and_gradient(logits.double(), target, k)
        return loss.float(), gradient.float()
    nodes = len(quadrature.nodes(k, logits.dtype == torch.float64)[0])
    heavy = quadrature.heavy_count(k, logits.shape[1], logits.dtype == torch.float64)
    rows = max(1, _SUFFIX_ENTRIES // (heavy * k * nodes))
    parts = [_integrate(*part, k) for part in zip(logits.split(rows), target.split(rows), strict=True)]
    return torch.cat([loss for loss, _ in parts]), torch.cat([gradient for _, gradient in parts])


def _integrate(logits: Tensor, target: Tensor, k: int) -> tuple[Tensor, Tensor]:
    times, node_weights, table = constants(k, logits.dtype, logits.device)
    clocks = split_clocks(logits, target, k)
    measure = node_weights * torch.exp(-clocks.log_label.exp()[:, None] * times)

    exposure = clocks.heavy.T[:, :, None] * times
    rang, silent = -torch.expm1(-exposure), torch.exp(-exposure)
    suffixes = [light_counts(clocks.light, times, table, k)]
    for clock in reversed(range(len(exposure))):
        suffixes.append(_add_clock(suffixes[-1], rang[clock], silent[clock]))
    counts = suffixes.pop()
    integral = (measure * counts.sum(0)).sum(1)

    prefix = torch.zeros_like(counts)
    prefix[0].fill_(1)
    one_short = []
    for clock in range(len(exposure)):
        one_short.append((prefix * suffixes.pop().flip(0)).sum(0))
        prefix = _add_clock(prefix, rang[clock], silent[clock])
    heavy_gradient = (measure * exposure * silent * torch.stack(one_short)).sum(2).T

    gradient = _light_gradient(clocks.light, counts, measure, times, table)
    gradient.scatter_(1, clocks.heavy_classes, heavy_gradient)
    return finish(clocks.log_label, integral, gradient, target)


def finish(log_label: Tensor, integral: Tensor, gradient: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The loss and its gradient, from the integrals. The label's entry balances the others."""
    gradient = gradient / integral[:, None]
    gradient.scatter_(1, target[:, None], -gradient.sum(1, keepdim=True))
    return (-log_label - integral.log()).clamp_min(0), gradient


def _add_clock(counts: Tensor, rang: Tensor, silent: Tensor) -> Tensor:
    updated = counts * silent
    updated[1:].addcmul_(counts[:-1], rang)
    return updated


def light_counts(light: Tensor, times: Tensor, table: Tensor, k: int) -> Tensor:
    """How many light clocks rang, from their power sums by Newton's identities."""
    power, moments = light, []
    for order in range(1, POWERS + 1):
        moments.append(power.sum(1, keepdim=True) * times**order)
        power = power * light
    # Sums of products, not matmul, which a GPU may round to TF32.
    odds_sums = (table[1:, 1:, None, None] * torch.stack(moments)).sum(1)
    # Half of exp(-mass t) goes in first and half last, so that neither end leaves the range.
    half_silent = torch.exp(-moments[0] / 2)
    counts = [half_silent]
    for count in range(1, k):
        recent = torch.stack(counts[: -POWERS - 1 : -1])
        counts.append((odds_sums[: len(recent)] * recent).sum(0) / -count)
    return torch.stack(counts) * half_silent


def _light_gradient(light: Tensor, counts: Tensor, measure: Tensor, times: Tensor, table: Tensor) -> Tensor:
    """For a light class the gradient is a polynomial in its weight."""
    top_counts = counts.flip(0)[:POWERS]
    series = (table[: len(top_counts), :POWERS, None, None] * top_counts[:, None]).sum(0)
    gradient = torch.zeros_like(light)
    for order in reversed(range(POWERS)):
        gradient.add_((series[order] * measure * times ** (order + 1)).sum(1, keepdim=True)).mul_(light)
    return gradient
