"""Prepares one new image as a run prepared its test images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from seqdraw.data.augment import centre_crop
from seqdraw.data.rendering import Rendering, to_rgb


@dataclass(frozen=True)
class Preprocessing:
    size: int
    mean: list[float]
    std: list[float]
    upright: bool = True  # turn a photo as its EXIF tag says
    square: bool = False  # before the centre crop, resize both sides and not the shorter one
    # For a data set held in an array, the side of its images. These are resized whole, with no crop.
    stored_size: int | None = None
    on_ground: bool = False  # lay a transparent image on white, in place of dropping its transparency
    levels: Sequence[float] | None = None  # the values of black and of white in an image of over 8 bits

    @property
    def rendering(self) -> Rendering | None:
        levels = (self.levels[0], self.levels[1]) if self.levels else None
        return Rendering(levels) if self.on_ground else None

    def __call__(self, image: Image.Image) -> Tensor:
        """Of shape (3, size, size)."""
        image = to_rgb(image, self.upright, self.rendering)
        if side := self.stored_size:
            pixels = torch.from_numpy(np.array(image.resize((side, side), Image.Resampling.BILINEAR)))
        else:
            pixels = centre_crop(image, self.size, self.square)
        values = ((pixels / 255 - torch.tensor(self.mean)) / torch.tensor(self.std)).permute(2, 0, 1)
        if values.shape[1] != self.size:
            values = F.interpolate(values[None], self.size, mode="bilinear", antialias=True)[0]
        return values
