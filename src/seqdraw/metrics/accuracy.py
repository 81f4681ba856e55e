"""Top-k accuracy."""

import torch
from torch import Tensor


def label_ranks(logits: Tensor, labels: Tensor) -> Tensor:
    """How many classes come before the label: it is in the top k if that is under k.

    Ties go to the lower class number, so that constant logits score as chance does. NaN ranks last.
    """
    own = logits.gather(1, labels[:, None])
    earlier = torch.arange(logits.shape[1], device=logits.device) < labels[:, None]
    behind = (logits < own) | ((logits == own) & ~earlier)
    return logits.shape[1] - behind.sum(1)
