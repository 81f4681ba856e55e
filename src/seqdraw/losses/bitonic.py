"""A bitonic network of soft comparators (Petersen et al., 2021). Tensors have shape (wires, batch).

`ranks` and `hits` mean what they do in `sorters`.
"""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.losses import devices
from seqdraw.losses.sorters import ABSENT

_EPSILON = 1e-10

# Every wire's partner, and beta where it takes the larger value or -beta where it takes the smaller.
Wiring = list[tuple[Tensor, Tensor]]


def ranks(logits: Tensor, target: Tensor, k: int, beta: float) -> Tensor:
    """Carry the label through the network."""
    values = logits.clamp_min(ABSENT).T.contiguous()
    label_mass = (torch.arange(len(values), device=logits.device)[:, None] == target).to(logits.dtype)
    for partner, keep, _ in _comparisons(values, _wiring(len(values), beta, logits.dtype, logits.device)):
        label_mass = _mixed(label_mass, partner, keep)
    return label_mass[-k:].flip(0).T


def hits(logits: Tensor, rank_weights: Tensor, beta: float) -> Tensor:
    """Carry the ranks' weights back through the network. A layer is its own transpose."""
    values = logits.clamp_min(ABSENT).T.contiguous()
    at_outputs = F.pad(rank_weights, (0, len(values) - len(rank_weights))).flip(0)[:, None].expand_as(values)
    wiring = _wiring(len(values), beta, logits.dtype, logits.device)
    if torch.compiler.is_compiling() or devices.under_torch_func() or devices.in_forward_mode():
        return _carried_back(at_outputs, list(_comparisons(values, wiring)))[0].T
    return _Hits.apply(values, at_outputs, wiring).T


class _Hits(torch.autograd.Function):
    """Autograd's backward pass would launch four times as many operations."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, at_outputs: Tensor, wiring: Wiring) -> Tensor:
        comparisons = list(_comparisons(values, wiring))
        weights = _carried_back(at_outputs, comparisons)
        _, keeps, leads = zip(*comparisons, strict=True)
        ctx.wiring = wiring
        ctx.save_for_backward(values, at_outputs, torch.stack(keeps), torch.stack(leads), torch.stack(weights[1:]))
        return weights[0]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        values, at_outputs, keeps, leads, weights = ctx.saved_tensors
        if torch.is_grad_enabled():  # A second derivative may follow.
            plain = _carried_back(at_outputs, list(_comparisons(values, ctx.wiring)))[0]
            return torch.autograd.grad(plain, values, upstream, create_graph=True)[0], None, None
        partners, signed_betas = (torch.stack(part) for part in zip(*ctx.wiring, strict=True))
        sizes = leads.abs() + _EPSILON
        keep_slopes = keeps * (1 - keeps) * signed_betas * sizes.rsqrt() * ((1 + _EPSILON / sizes) / 2)

        masses = [upstream]
        for partner, keep in zip(partners[:-1], keeps[:-1], strict=True):
            masses.append(_mixed(masses[-1], partner, keep))
        mass_leads, weight_leads = (
            part - part.gather(1, partners[:, :, None].expand_as(part)) for part in (torch.stack(masses), weights)
        )
        through_weights, through_values = mass_leads * weight_leads * keep_slopes, leads * keep_slopes

        gradient = torch.zeros_like(values)
        for layer in reversed(range(len(keeps))):
            opposite = gradient.index_select(0, partners[layer])
            mixed = torch.lerp(opposite, gradient, keeps[layer])
            gradient = mixed.addcmul(gradient - opposite, through_values[layer]) + through_weights[layer]
        return gradient, None, None


def _comparisons(values: Tensor, wiring: Wiring) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """For each layer: every wire's partner, the share of its own value that it keeps, and its lead."""
    for partner, signed_beta in wiring:
        opposite = values.index_select(0, partner)
        lead = values - opposite
        keep = torch.sigmoid(signed_beta * lead * (lead.abs() + _EPSILON).rsqrt())
        values = torch.lerp(opposite, values, keep)
        yield partner, keep, lead


def _carried_back(at_outputs: Tensor, comparisons: list[tuple[Tensor, Tensor, Tensor]]) -> list[Tensor]:
    """The weights before each layer, and after the last."""
    weights = [at_outputs]
    for partner, keep, _ in reversed(comparisons):
        weights.append(_mixed(weights[-1], partner, keep))
    return weights[::-1]


def _mixed(masses: Tensor, partner: Tensor, keep: Tensor) -> Tensor:
    return torch.lerp(masses.index_select(0, partner), masses, keep)


@devices.built_once
def _wiring(count: int, beta: float, dtype: torch.dtype, device: torch.device) -> Wiring:
    """As in difftopk, the network is the next power of two with its lowest wires and their comparators cut."""
    stages = (count - 1).bit_length()
    cut = 2**stages - count
    wires = torch.arange(count, device=device)
    uncut, wiring = wires + cut, []
    for stage in range(stages):
        descending = (uncut >> (stage + 1)) & 1
        for bit in range(stage, -1, -1):
            partner = (uncut ^ (1 << bit)) - cut
            takes_larger = 2 * (((uncut >> bit) & 1) ^ descending) - 1
            wiring.append((partner.where(partner >= 0, wires), (beta * takes_larger.to(dtype))[:, None]))
    return wiring
