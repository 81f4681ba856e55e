"""The recipes' augmentations. Each takes its random numbers as an argument and gives uint8 pixels."""

import math
import random

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

# Test images are resized to 256 for a crop of 224.
TEST_MARGIN = 256 / 224
_LONGEST_RATIO = 32


def crop_flip_rotate(images: Tensor, indices: Tensor, uniforms: Tensor, padding: int, degrees: float) -> Tensor:
    """torchvision's padded crop, flip and rotation in one gather, with its own draw for each image.

    `images` is (count, size, size, 3) and `uniforms` (batch, 4): two shifts, the flip and the angle.
    """
    size = images.shape[1]
    centre = (size - 1) / 2
    shift_x, shift_y, flip, turn = uniforms[:, :, None, None].unbind(1)
    angle = (2 * turn - 1) * math.radians(degrees)
    x = torch.arange(size, device=images.device) - centre
    y = x[:, None]

    # Walk back from each output pixel: undo the rotation, then the flip, then the crop.
    mirror = torch.where(flip < 0.5, -1.0, 1.0)
    column = (mirror * angle.cos() * x + (centre - mirror * angle.sin() * y)).round_()
    row = (angle.sin() * x + (centre + angle.cos() * y)).round_()
    reach = torch.maximum((column - centre).abs_(), (row - centre).abs_())
    column += (shift_x * (2 * padding + 1)).floor() - padding
    row += (shift_y * (2 * padding + 1)).floor() - padding
    reach = torch.maximum(reach, torch.maximum((column - centre).abs_(), (row - centre).abs_()))
    pixel = column.add_(row, alpha=size).clamp_(0, size * size - 1).long().flatten(1)[:, :, None]
    gathered = images.index_select(0, indices).flatten(1, 2).gather(1, pixel.expand(-1, -1, 3))
    return gathered.view(-1, size, size, 3) * (reach <= centre)[..., None]


def random_resized_crop(image: Image.Image, size: int, seed: int) -> Tensor:
    """8% to 100% of the area at a ratio from 3/4 to 4/3, resized, and flipped half of the time."""
    draw = random.Random(seed)
    flip = draw.random() < 0.5
    pixels = _resized(image.crop(crop_box(*image.size, draw)), size, size)
    return pixels.flip(1) if flip else pixels


def crop_box(width: int, height: int, draw: random.Random) -> tuple[int, int, int, int]:
    for _ in range(10):
        area = width * height * draw.uniform(0.08, 1)
        ratio = (4 / 3) ** draw.uniform(-1, 1)
        box_width, box_height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < box_width <= width and 0 < box_height <= height:
            left, top = (int(draw.random() * (width - box_width + 1)), int(draw.random() * (height - box_height + 1)))
            break
    else:
        box_width, box_height = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
        left, top = (width - box_width) // 2, (height - box_height) // 2
    return left, top, left + box_width, top + box_height


def centre_crop(image: Image.Image, size: int, square: bool) -> Tensor:
    """Resize both sides if `square`, else the shorter one, to 256/224 of `size`, and crop the centre."""
    side = round(size * TEST_MARGIN)
    width, height = (side, side) if square else (side * length // min(image.size) for length in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    if max(width, height) > _LONGEST_RATIO * side:  # Resized whole, a strip of 50,000 x 2 pixels would take 5 GB.
        across, down = image.width / width, image.height / height
        box = (left * across, top * down, (left + size) * across, (top + size) * down)
        return torch.from_numpy(np.array(image.resize((size, size), Image.Resampling.BILINEAR, box)))
    return _resized(image, width, height)[top : top + size, left : left + size]


def _resized(image: Image.Image, width: int, height: int) -> Tensor:
    """(height, width, 3). torch's uint8 filter is PIL's bilinear one, vectorised."""
    pixels = torch.from_numpy(np.array(image))[None].permute(0, 3, 1, 2)
    return F.interpolate(pixels, (height, width), mode="bilinear", antialias=True)[0].permute(1, 2, 0)
