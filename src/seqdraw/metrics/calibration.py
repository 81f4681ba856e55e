"""Whether a classifier's probabilities can be taken at their word. Lower is better for both."""

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.errors import check_count


def negative_log_likelihood(logits: Tensor, labels: Tensor) -> float:
    """The mean over the images, in nats."""
    return float(F.cross_entropy(logits.float(), labels, reduction="none").cpu().double().mean())


def calibration_error(logits: Tensor, labels: Tensor, bins: int = 15) -> float:
    """The mean gap between confidence and top-1 accuracy, in points, over bins of equal width (Guo et al., 2017)."""
    check_count("bins", bins, maximum=10_000)
    confidence, guesses = logits.float().softmax(1).max(1)
    confidence = confidence.cpu().double()
    places = (confidence * bins).nan_to_num().long().clamp_max(bins - 1)
    gaps = torch.bincount(places, (guesses == labels).cpu().double() - confidence)
    return 100 * float(gaps.abs().sum()) / len(labels)
