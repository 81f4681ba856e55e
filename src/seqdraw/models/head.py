"""What trains on a frozen network's features."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqdraw.errors import UserError


class Head(nn.Module):
    """Standardises the features, then a linear layer, after `depth` hidden ones if `width` is above 0.

    With `components`, the standardised features are first projected on that many of their principal axes.
    With `unit_length`, they are centred and each image's are scaled to length 1, in place of standardising.
    With `calibrated`, the outputs are multiplied by `scale` whenever the head is not training.
    """

    capturable = True
    mean: Tensor
    deviation: Tensor
    axes: Tensor | None
    scale: Tensor | None

    def __init__(
        self,
        features: int,
        width: int,
        outputs: int,
        depth: int = 1,
        components: int = 0,
        unit_length: bool = False,
        calibrated: bool = False,
    ) -> None:
        super().__init__()
        self.unit_length = unit_length
        if components > features:
            raise UserError(f"model.head_components={components} is more than the {features} features. Lower it.")
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("deviation", torch.ones(features))
        self.register_buffer("axes", torch.zeros(features, components) if components else None)
        self.register_buffer("scale", torch.ones(()) if calibrated else None)
        layers: list[nn.Module] = []
        inputs = components or features
        for _ in range(depth if width else 0):
            layers += [nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width), nn.ReLU(inplace=True)]
            inputs = width
        self.layers = nn.Sequential(*layers, nn.Linear(inputs, outputs))

    def standardise_to(self, training_features: Tensor) -> None:
        deviation, mean = torch.std_mean(training_features, 0)
        self.mean.copy_(mean)
        if not self.unit_length:
            # A feature that hardly fires in training must not explode when it fires later.
            self.deviation.copy_(deviation.clamp_min(max(1e-2 * float(deviation.mean()), 1e-12)))
        if self.axes is not None:
            standardised = self._scaled(training_features).double()
            axes = torch.linalg.eigh(standardised.T @ standardised).eigenvectors.flip(1)[:, : self.axes.shape[1]]
            # An axis's sign is arbitrary, and libraries choose differently.
            self.axes.copy_(axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign())

    def forward(self, features: Tensor) -> Tensor:
        scaled = self._scaled(features)
        outputs = self.layers(scaled if self.axes is None else scaled @ self.axes)
        return outputs if self.training or self.scale is None else self.scale * outputs

    def _scaled(self, features: Tensor) -> Tensor:
        centred = features - self.mean
        return F.normalize(centred) if self.unit_length else centred / self.deviation
