"""Relaxed sorts. Each gives the label's soft probability of ranks 1 to k, of shape (batch, k).

None builds the (classes, classes) permutation matrix.
"""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

# Stands for a masked class where -inf would give NaN.
_ABSENT = -1e20


def softsort_ranks(logits: Tensor, target: Tensor, k: int, beta: float) -> Tensor:
    """Row r is softmax(-beta |s_(r) - s|) (Prillo and Eisenschlos, 2020)."""
    scores = (beta * logits).clamp_min(_ABSENT)
    largest = scores.topk(k, dim=1).values
    # The largest term of a row is exp(0), so this softmax needs no shift.
    totals = (largest[:, :, None] - scores[:, None]).abs().neg_().exp_().sum(2)
    return (largest - scores.gather(1, target[:, None])).abs().neg().exp() / totals


def neuralsort_ranks(logits: Tensor, target: Tensor, k: int, beta: float) -> Tensor:
    """Row r is softmax(beta ((n + 1 - 2r) s - sum_j |s - s_j|)) (Grover et al., 2019)."""
    masked = logits == -math.inf
    # A shift changes no row, and keeps the sums small.
    scores = beta * (logits - logits.detach().amax(1, keepdim=True))
    present = (~masked).sum(1, keepdim=True)
    ranks = torch.arange(1, k + 1, device=logits.device)
    slopes = (present + 1 - 2 * ranks).to(logits.dtype)
    offsets = -_summed_gaps(scores, masked).masked_fill(masked, -_ABSENT)
    rows = torch.baddbmm(offsets[:, None], slopes[:, :, None], scores.masked_fill(masked, 0)[:, None])
    label = rows.log_softmax(2).gather(2, target[:, None, None].expand(-1, k, 1)).squeeze(2)
    return label.exp() * (ranks <= present)


def _summed_gaps(scores: Tensor, masked: Tensor) -> Tensor:
    """sum_j |s_i - s_j| over the unmasked j, from one sort. A tie adds nothing to the gradient."""
    ascending, order = scores.sort(1)
    position = torch.arange(scores.shape[1], device=scores.device)
    rises = ascending[:, 1:] != ascending[:, :-1]
    below = (position * F.pad(rises, (1, 0), value=True)).cummax(1).values
    run_ends = torch.where(F.pad(rises, (0, 1), value=True), position + 1, len(position))
    not_above = run_ends.flip(1).cummin(1).values.flip(1)
    ascending = ascending.masked_fill(masked.gather(1, order), 0)
    sums = F.pad(ascending.cumsum(1), (1, 0))
    surplus = below - masked.sum(1, keepdim=True) - (len(position) - not_above)
    gaps = ascending * surplus - sums.gather(1, below) + sums[:, -1:] - sums.gather(1, not_above)
    return torch.empty_like(gaps).scatter(1, order, gaps)


def bitonic_ranks(logits: Tensor, target: Tensor, k: int, beta: float) -> Tensor:
    """Carry the label through a bitonic network of soft comparators (Petersen et al., 2021)."""
    values = logits.clamp_min(_ABSENT).T.contiguous()
    wires = torch.arange(len(values), device=logits.device)
    label_mass = (wires[:, None] == target).to(logits.dtype)
    for partner, takes_larger in _bitonic_layers(wires):
        opposite = values.index_select(0, partner)
        lead = values - opposite
        keep = torch.sigmoid((beta * takes_larger.to(lead.dtype))[:, None] * lead * (lead.abs() + 1e-10).rsqrt())
        values = torch.lerp(opposite, values, keep)
        label_mass = torch.lerp(label_mass.index_select(0, partner), label_mass, keep)
    return label_mass[-k:].flip(0).T


def _bitonic_layers(wires: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each layer, every wire's partner, and +1 where it takes the larger value or -1 the smaller.

    As in difftopk, the network is the next power of two with its lowest wires and their comparators cut.
    """
    stages = (len(wires) - 1).bit_length()
    cut = 2**stages - len(wires)
    uncut = wires + cut
    for stage in range(stages):
        descending = (uncut >> (stage + 1)) & 1
        for bit in range(stage, -1, -1):
            partner = (uncut ^ (1 << bit)) - cut
            yield partner.where(partner >= 0, wires), 2 * (((uncut >> bit) & 1) ^ descending) - 1
