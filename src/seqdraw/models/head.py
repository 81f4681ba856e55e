"""What trains on a frozen network's features."""

import torch
from torch import Tensor, nn


class Head(nn.Module):
    """Standardises the features, then a linear layer, after a hidden one if `width` is above 0."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, features: int, width: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("deviation", torch.ones(features))
        hidden = [nn.Linear(features, width, bias=False), nn.BatchNorm1d(width), nn.ReLU(inplace=True)] if width else []
        self.layers = nn.Sequential(*hidden, nn.Linear(width or features, outputs))

    def standardise_to(self, training_features: Tensor) -> None:
        deviation, mean = torch.std_mean(training_features, 0)
        self.mean.copy_(mean)
        # A feature that hardly fires in training must not explode when it fires later.
        self.deviation.copy_(deviation.clamp_min(max(1e-2 * float(deviation.mean()), 1e-12)))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers((features - self.mean) / self.deviation)
