"""Top-k accuracy."""

import torch
from torch import Tensor

from seqdraw.errors import check_count


def label_ranks(logits: Tensor, labels: Tensor) -> Tensor:
    """How many classes come before the label: it is in the top k if that is under k.

    Ties go to the lower class number, so that constant logits score as chance does. NaN ranks last.
    """
    own = logits.gather(1, labels[:, None])
    earlier = torch.arange(logits.shape[1], device=logits.device) < labels[:, None]
    behind = (logits < own) | ((logits == own) & ~earlier)
    return logits.shape[1] - behind.sum(1)


def top_k_accuracy(logits: Tensor, labels: Tensor, k: int = 1) -> float:
    """The percentage of images whose label is among the k highest logits."""
    return 100 * int((label_ranks(logits, labels) < k).sum()) / len(labels)


def macro_accuracy(logits: Tensor, labels: Tensor, k: int = 1) -> float:
    """The mean of each class's top-k accuracy, over the classes that have images."""
    check_count("k", k)
    hits = labels[label_ranks(logits, labels) < k].bincount(minlength=logits.shape[1]).cpu().double()
    images = labels.bincount(minlength=logits.shape[1]).cpu()
    return 100 * float((hits / images)[images > 0].mean())


def accuracy_by_class_size(logits: Tensor, labels: Tensor, class_counts: Tensor) -> dict[str, float]:
    """Returns top-1 on the classes with over 100, 20 to 100, and under 20 training images, where it has any."""
    counts = class_counts[labels]
    groups = {"many": counts > 100, "medium": (counts >= 20) & (counts <= 100), "few": counts < 20}
    return {f"{name}_top1": top_k_accuracy(logits[own], labels[own], 1) for name, own in groups.items() if own.any()}
