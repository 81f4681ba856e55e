"""Lays a batch's weights out for drawing without replacement at any range of logits."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

# exp of this fits fp64, with room for sums.
_MAX_LOG_WEIGHT = 600.0
# Below this the estimate is proportional to the label's weight, so the rest is added in log space.
_MIN_LOG_LABEL = -40.0


class Urn(NamedTuple):
    """fp64 weights in units of the k-th largest.

    The k largest are the head and the others the tail. During k draws a head class always remains, so
    the mass left is at least 1: summing the head afresh and subtracting from the tail never cancels.
    """

    head: Tensor  # (batch, k), descending
    tail: Tensor  # (batch, classes), zero for the head and for a label that cannot be drawn
    label_weight: Tensor  # (batch,)
    label_slot: Tensor  # (batch,): its place in the head, or k + its class. Unused where it cannot be drawn.


def fill_urn(logits: Tensor, target: Tensor, k: int, learnable: bool) -> tuple[Urn, Tensor, Tensor]:
    """The urn, the head's classes, and the log of the factor by which the label's weight was raised."""
    logits, target = logits.double(), target[:, None]
    pool = logits.scatter(1, target, -math.inf) if learnable else logits
    largest, head_classes = pool.topk(k, dim=1)
    largest = largest.clamp_min(-1e300)
    pivot = largest[:, -1:]

    # Too wide a head is squeezed gap by gap, which keeps the order in which it is drawn.
    gaps = (largest[:, :-1] - largest[:, 1:]).clamp_max(_MAX_LOG_WEIGHT / k)
    squeezed = torch.cat([gaps.flip(1).cumsum(1).flip(1), torch.zeros_like(pivot)], dim=1)
    above = largest - pivot
    head = torch.where(above[:, :1] > _MAX_LOG_WEIGHT, squeezed, above).exp()
    tail = (pool.scatter(1, head_classes, -math.inf) - pivot).exp()

    if learnable:
        log_label = logits.gather(1, target) - pivot
        weight = log_label.clamp(_MIN_LOG_LABEL, _MAX_LOG_WEIGHT).exp()
        raised, slot = (_MIN_LOG_LABEL - log_label).clamp_min(0), target
    else:
        is_label = head_classes == target
        slot = torch.where(is_label.any(1, keepdim=True), is_label.long().argmax(1, keepdim=True), k + target)
        weight = (head * is_label).sum(1, keepdim=True) + tail.gather(1, target)
        raised = torch.zeros_like(weight)
    return Urn(head, tail, weight.squeeze(1), slot.squeeze(1).contiguous()), head_classes, raised.squeeze(1)
