"""The sampling distribution over distances, kept as log-probabilities."""

import math

import torch
from torch import Tensor

BINS, NEAREST, FARTHEST = 30, 0.1, 1.4
BIN_WIDTH = (FARTHEST - NEAREST) / BINS
FLOOR = -34.0
FACTORS = (0.8, 1.0, 1.25)


def bin_centres() -> Tensor:
    return NEAREST + BIN_WIDTH * (torch.arange(BINS) + 0.5)


def bin_of(distances: Tensor) -> Tensor:
    """Distances outside the range fall in the end bins."""
    return ((distances - NEAREST) / BIN_WIDTH).nan_to_num_(0.0).clamp_(0, BINS - 1).long()


def _flat(low: float, high: float) -> Tensor:
    return torch.where((bin_centres() >= low) & (bin_centres() <= high), 0.0, -math.inf)


def _normal(mean: float, deviation: float) -> Tensor:
    return -(((bin_centres() - mean) / deviation) ** 2) / 2


INITIAL = {
    "uniform_low": lambda: _flat(0.3, 0.7),
    "uniform_high": lambda: _flat(1.3, 1.7),
    "normal_low": lambda: _normal(0.5, 0.05),
    "normal_high": lambda: _normal(1.6, 0.04),
    "distance": lambda: _flat(0.0, 0.5),
    "random": lambda: _flat(0.0, math.inf),
}


def normalised(log_histogram: Tensor) -> Tensor:
    """The floor lets a bin come back, and lets an anchor draw when all its negatives lie in empty bins."""
    return log_histogram.log_softmax(0).clamp_min(FLOOR)


def adjusted(log_histogram: Tensor, actions: Tensor) -> Tensor:
    """Multiply each bin by the factor that its action names."""
    return normalised(log_histogram + torch.tensor(FACTORS).log()[actions])
