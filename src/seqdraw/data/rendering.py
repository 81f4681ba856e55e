"""Brings an image of any mode to 8-bit RGB."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

Levels = tuple[float, float]  # the value that becomes black, and the first that is past white
# White in floating point, and in 8, 12 and 16 bits. Files rarely say which they hold.
_WHITES = (1, 2**8 - 1, 2**12 - 1, 2**16 - 1)
_TOO_DARK = 1 / 32
_NEARLY_WHITE = 240


class Rendering(NamedTuple):
    """How a user's own images are shown to the network: as a viewer shows them, and all on one scale."""

    levels: Levels | None = None  # of the images with more than 8 bits a channel, if it has any
    has_transparency: bool = False


def to_rgb(image: Image.Image, upright: bool = False, rendering: Rendering | None = None) -> Image.Image:
    """Returns 8-bit RGB, turned as its EXIF tag says if `upright`.

    Without `rendering`, transparency is dropped, as torchvision and timm do, and a deep image has a scale of its own.
    """
    if upright:
        image = _turned_upright(image)
    if is_deep(image):  # Converting would clip it to white or black.
        values = np.asarray(image)
        low, high = (rendering and rendering.levels) or levels_for(*extremes(values))
        scaled = (values.astype(np.float64) - low) * (256 / (high - low))
        image = Image.fromarray(np.nan_to_num(scaled).clip(0, 255).astype(np.uint8))
    elif rendering is not None and is_transparent(image):
        image = _on_a_ground(image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def is_transparent(image: Image.Image) -> bool:
    return image.has_transparency_data and np.asarray(image.convert("RGBA").getchannel("A")).min() < 255


def extremes(values: NDArray[Any]) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def levels_for(low: float, high: float) -> Levels:
    """Returns the first usual range that holds these values, or their own if they would be all but black in it."""
    white = next((white for white in _WHITES if high <= white), None)
    if white is None or low < 0 or 0 < high < _TOO_DARK * white:
        return low, high if high > low else low + 1
    return 0, 1 if white == 1 else white + 1


def _on_a_ground(image: Image.Image) -> Image.Image:
    """The ground is white, but black under a white drawing, which would otherwise vanish."""
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if np.asarray(on_white).min() < _NEARLY_WHITE:
        return on_white
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)


def _turned_upright(image: Image.Image) -> Image.Image:
    try:
        return image if image.getexif().get(ExifTags.Base.Orientation, 1) == 1 else ImageOps.exif_transpose(image)
    except Exception:  # Broken EXIF fails in many ways, and the pixels are fine.
        return image
