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


def matching_scale(logits: Tensor, labels: Tensor) -> float:
    """Returns the factor, from 1/100 to 100, at which the logits' mean confidence equals their accuracy."""
    # One more hit and one more miss keep a perfect score from asking for infinite confidence.
    accuracy = (int((logits.argmax(1) == labels).sum()) + 1) / (len(labels) + 2)
    low, high = 0.01, 100.0
    for _ in range(20):
        middle = (low * high) ** 0.5
        confidence = float((middle * logits).softmax(1).amax(1).mean())
        low, high = (middle, high) if confidence < accuracy else (low, middle)
    return middle
