"""Cuts a classifier's batch into passes whose losses, each times its share, add up to the loss of the whole batch."""

import torch
from torch import Tensor, nn

from seqdraw.algorithms import Samples
from seqdraw.losses import TopKLoss


def in_passes(samples: Samples, count: int, loss: nn.Module) -> list[tuple[Samples, Tensor]]:
    """Each pass has two images or more, for batch norm's sake, so a short batch may get fewer than `count`."""
    count = max(1, min(count, len(samples.labels) // 2))
    parts = [Samples(*values) for values in zip(*(values.tensor_split(count) for values in samples), strict=True)]
    if getattr(loss, "reduction", "mean") == "sum":
        return [(part, torch.ones((), device=part.labels.device)) for part in parts]
    weights = _weights_in_mean(samples.labels, loss)
    heaviest = samples.labels.index_select(0, weights.argmax(0, keepdim=True))
    passes = []
    for part, own in zip(parts, weights.tensor_split(count), strict=True):
        # A mean over no weight is NaN, even at a share of 0. Skipping the pass would mean waiting for the device.
        labels = part.labels.where(own.sum() > 0, heaviest)
        passes.append((part._replace(labels=labels), own.sum() / weights.sum()))
    return passes


def _weights_in_mean(labels: Tensor, loss: nn.Module) -> Tensor:
    """Returns what each sample adds to the divisor of the mean, as in `nn.CrossEntropyLoss`."""
    if labels.is_floating_point():
        return labels.new_ones(len(labels))
    counts = labels != getattr(loss, "ignore_index", -100)
    class_weights = None
    if isinstance(loss, TopKLoss):
        class_weights = loss.class_weights
    elif isinstance(loss, nn.CrossEntropyLoss):
        class_weights = loss.weight
    return counts.float() if class_weights is None else counts * class_weights.float()[labels]
