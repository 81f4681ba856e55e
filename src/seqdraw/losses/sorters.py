"""SoftSort and NeuralSort, from k rows of the soft permutation and never the whole (classes, classes) matrix.

`*_ranks` is the label's soft probability of ranks 1 to k, (batch, k). `*_hits` is every class's, summed with
a weight for each rank, (batch, classes).
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

# Stands for a masked class where -inf would give NaN.
ABSENT = -1e20


def softsort_ranks(logits: Tensor, target: Tensor, k: int, beta: float) -> Tensor:
    """Row r is softmax(-beta |s_(r) - s|) (Prillo and Eisenschlos, 2020)."""
    scores = (beta * logits).clamp_min(ABSENT)
    largest = scores.topk(k, dim=1).values
    # The largest term of a row is exp(0), so this softmax needs no shift.
    totals = (largest[:, :, None] - scores[:, None]).abs().neg_().exp_().sum(2)
    return (largest - scores.gather(1, target[:, None])).abs().neg().exp() / totals


def softsort_hits(logits: Tensor, rank_weights: Tensor, beta: float) -> Tensor:
    scores = (beta * logits).clamp_min(ABSENT)
    largest = scores.topk(len(rank_weights), dim=1).values
    rows = (largest[:, :, None] - scores[:, None]).abs().neg().softmax(2)
    return (rows * rank_weights[:, None]).sum(1)


def neuralsort_ranks(logits: Tensor, target: Tensor, k: int, beta: float) -> Tensor:
    rows, filled = _neuralsort_rows(logits, k, beta)
    label = rows.log_softmax(2).gather(2, target[:, None, None].expand(-1, k, 1)).squeeze(2)
    return label.exp() * filled


def neuralsort_hits(logits: Tensor, rank_weights: Tensor, beta: float) -> Tensor:
    rows, filled = _neuralsort_rows(logits, len(rank_weights), beta)
    return (rows.softmax(2) * (rank_weights * filled)[:, :, None]).sum(1)


def _neuralsort_rows(logits: Tensor, k: int, beta: float) -> tuple[Tensor, Tensor]:
    """Row r is the softmax of beta ((n + 1 - 2r) s - sum_j |s - s_j|) (Grover et al., 2019).

    Also returns which ranks the unmasked classes fill.
    """
    masked = logits == -math.inf
    # A shift changes no row, and keeps the sums small.
    scores = beta * (logits - logits.detach().amax(1, keepdim=True))
    present = (~masked).sum(1, keepdim=True)
    ranks = torch.arange(1, k + 1, device=logits.device)
    slopes = (present + 1 - 2 * ranks).to(logits.dtype)
    offsets = -_summed_gaps(scores, masked).masked_fill(masked, -ABSENT)
    rows = torch.baddbmm(offsets[:, None], slopes[:, :, None], scores.masked_fill(masked, 0)[:, None])
    return rows, ranks <= present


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
