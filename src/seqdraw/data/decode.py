"""Turns an image file into RGB pixels, whatever its mode or name."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from seqdraw.data.cache import cached_arrays
from seqdraw.data.images import Array, ImageData, ImageFiles, Split
from seqdraw.errors import UserError

# No plugin that starts another program, as EPS would.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "GIF", "TIFF", "PPM", "AVIF")
_HOW_TO_SKIP = "Replace it, or set dataset.skip_broken=true to leave such files out."


def decode(path: Path | str, upright: bool = False) -> Image.Image:
    """Transparency is dropped, as torchvision and timm do."""
    Image.init()
    try:
        with warnings.catch_warnings(), open(path, "rb") as file:  # noqa: PTH123
            warnings.simplefilter("ignore")
            image: Image.Image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
            image.load()
            if upright:
                image = _turned_upright(image)
            if image.mode.startswith("I"):  # 16 bits, which converting would clip to white
                image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
            return image if image.mode == "RGB" else image.convert("RGB")
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        reason = "not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise UserError(f"Cannot read the image {path} ({reason}). {_HOW_TO_SKIP}") from None


def _turned_upright(image: Image.Image) -> Image.Image:
    try:
        return image if image.getexif().get(ExifTags.Base.Orientation, 1) == 1 else ImageOps.exif_transpose(image)
    except Exception:  # Broken EXIF fails in many ways, and the pixels are fine.
        return image


def refuse_missing(data: ImageData) -> None:
    """Fail before training, not hours into it, for the faults that the index already shows."""
    for files in (data.train.images, data.test.images):
        if isinstance(files, ImageFiles) and len(missing := np.flatnonzero(files.sizes <= 0)):
            others = f", like {len(missing) - 1} more" if len(missing) > 1 else ""
            raise UserError(f"The image {files.path(missing[0])} is missing or empty{others}. {_HOW_TO_SKIP}")


def without_broken(data: ImageData, cache_dir: Path, threads: int | None = None) -> ImageData:
    """Decodes every file once per copy of the data, so that batches keep their size in training."""

    def readable(split: Split) -> Array:
        files = split.images
        if not isinstance(files, ImageFiles):
            return np.arange(len(split))
        with warnings.catch_warnings(), ThreadPoolExecutor(threads or os.cpu_count()) as pool:
            warnings.simplefilter("ignore")  # `decode`'s own filter is not thread-safe.
            return np.flatnonzero(list(pool.map(lambda index: _decodes(files.path(index)), range(len(files)))))

    kept = cached_arrays(
        cache_dir / "readable" / f"v1-{data.fingerprint}.npz",
        lambda: {"train": readable(data.train), "test": readable(data.test)},
    )
    skipped = len(data.train) + len(data.test) - len(kept["train"]) - len(kept["test"])
    return replace(data, train=data.train.take(kept["train"]), test=data.test.take(kept["test"]), skipped=skipped)


def _decodes(path: Path) -> bool:
    try:
        decode(path)
    except UserError:
        return False
    return True
