"""Augmentations of a whole batch on the training device. Like dropout, they draw from torch's default generator."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqdraw.errors import UserError, check_number


class RandomAffine(nn.Module):
    """Turns, scales and shifts each image by its own draw. The edge's pixels fill what comes into view.

    Args:
        degrees: The largest turn, either way.
        scale: The largest change of size, as a share of it.
        shift: The largest shift, as a share of the side.
    """

    capturable = True

    def __init__(self, degrees: float, scale: float, shift: float, features: Tensor | None = None) -> None:
        super().__init__()
        if features is not None:
            raise UserError("augment=affine moves pixels, and model.frozen=true leaves none. Use augment=jitter.")
        check_number("degrees", degrees, 0, 180)
        check_number("scale", scale, 0, 0.9)
        check_number("shift", shift, 0, 1)
        self.degrees, self.scale, self.shift = degrees, scale, shift

    def forward(self, images: Tensor) -> Tensor:
        turn, zoom, across, down = 2 * torch.rand(4, len(images), device=images.device) - 1
        angle, size = turn * math.radians(self.degrees), 1 + zoom * self.scale
        cos, sin = angle.cos() / size, angle.sin() / size
        # The grid runs from -1 to 1, so a side is 2 long.
        maps = torch.stack([cos, -sin, 2 * self.shift * across, sin, cos, 2 * self.shift * down], 1).view(-1, 2, 3)
        grid = F.affine_grid(maps, list(images.shape), align_corners=False)
        moved = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
        return moved.contiguous(memory_format=torch.channels_last)


class Jitter(nn.Module):
    """Adds Gaussian noise to frozen features, of `deviation` times each one's deviation over the training images."""

    capturable = True
    scale: Tensor

    def __init__(self, deviation: float, features: Tensor | None = None) -> None:
        super().__init__()
        check_number("deviation", deviation)
        if features is None:
            raise UserError("augment=jitter is noise on frozen features. Add model.frozen=true, or drop it.")
        self.register_buffer("scale", deviation * features.std(0), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return torch.addcmul(features, torch.randn_like(features), self.scale)
