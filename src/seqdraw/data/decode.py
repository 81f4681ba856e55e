"""Turns an image file into RGB pixels, whatever its mode or name."""

import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from seqdraw.data.disk.cache import cached_arrays
from seqdraw.data.disk.changes import stamp
from seqdraw.data.disk.packs import open_image
from seqdraw.data.images import Array, ImageData, ImageFiles, Split
from seqdraw.data.phrases import counted, some
from seqdraw.errors import UserError

# No plugin that starts another program, as EPS would.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "GIF", "TIFF", "PPM", "AVIF")
_HOW_TO_SKIP = "Replace it, or set dataset.skip_broken=true to leave such files out."
_DEEP_SUFFIXES = (".tif", ".tiff", ".png", ".pgm", ".ppm")
_SEARCHED_FOR_DEPTH, _SAMPLED_FOR_DEPTH = 5000, 32
# White in floating point, and in 8, 12 and 16 bits. Files rarely say which they hold.
_WHITES = (1, 2**8 - 1, 2**12 - 1, 2**16 - 1)
_TOO_DARK = 1 / 32


def decode(path: Path | str, upright: bool = False) -> Image.Image:
    with _opened(path) as image:
        image.load()
        return to_rgb(image, upright)


def image_size(path: Path | str) -> tuple[int, int] | None:
    """From the file's header. None if it cannot be read: training names the file."""
    try:
        with _opened(path) as image:
            return image.size
    except UserError:
        return None


@contextmanager
def _opened(path: Path | str) -> Iterator[Image.Image]:
    Image.init()
    try:
        with warnings.catch_warnings(), open_image(path) as file:
            warnings.simplefilter("ignore")
            yield Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        unknown = "not an image, or of a type or bit depth that is not read"
        reason = unknown if isinstance(error, Image.UnidentifiedImageError) else error
        raise UserError(f"Cannot read the image {path} ({reason}). {_HOW_TO_SKIP}") from None


def to_rgb(image: Image.Image, upright: bool = False) -> Image.Image:
    """8-bit RGB, turned as its EXIF tag says if `upright`. Transparency is dropped, as torchvision and timm do."""
    if upright:
        image = _turned_upright(image)
    if _is_deep(image):  # Converting would clip it to white or black.
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    return image if image.mode == "RGB" else image.convert("RGB")


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _white(values: Array) -> int | None:
    """The first usual range that holds the values, unless they would be all but black in it."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    white = next((white for white in _WHITES if high <= white), None)
    return None if white is None or low < 0 or 0 < high < _TOO_DARK * white else white


def _eight_bits(values: Array) -> Array:
    if (white := _white(values)) is None:
        finite = values[np.isfinite(values)]
        low, high = float(finite.min()), float(finite.max())
        scaled = (values.astype(np.float64) - low) * (256 / (high - low or 1))
    else:
        scaled = values.astype(np.float64) * (256 if white == 1 else 256 / (white + 1))
    return np.nan_to_num(scaled).clip(0, 255).astype(np.uint8)


def depth_notes(*splits: Split) -> list[str]:
    """How a sample of the files with more than 8 bits a channel is brought to 8."""
    on_disk = [split.images for split in splits if isinstance(split.images, ImageFiles)]
    paths = [
        files.location(i) for files in on_disk for i in range(0, len(files), len(files) // _SEARCHED_FOR_DEPTH + 1)
    ]
    paths = [path for path in paths if path.lower().endswith(_DEEP_SUFFIXES)]
    sample = paths[:: len(paths) // _SAMPLED_FOR_DEPTH + 1]
    scalings = {path: scaling for path in sample if (scaling := _scaling(path))}
    if not scalings:
        return []
    ways = sorted(set(scalings.values()))
    warning = " Their brightness is not comparable: convert them to 8 bits on one scale." if len(ways) > 1 else ""
    return [
        f"{len(scalings)} of {len(sample)} sampled images have a bit depth above 8, such as {some([*scalings][:1])}. "
        f"Each is scaled to 8 bits from {' or '.join(ways)}.{warning}"
    ]


def _scaling(path: str) -> str | None:
    try:
        with _opened(path) as image:
            if _is_deep(image):
                white = _white(np.asarray(image))
                return f"0 to {white:,}" if white else "its own darkest to brightest value"
            # Pillow itself keeps the upper byte of 16-bit colour, so 12 bits in it come out nearly black.
            return "0 to 65,535, however dark" if ";16" in str(getattr(image, "tile", "")) else None
    except UserError:
        return None  # Training names the file.


def _turned_upright(image: Image.Image) -> Image.Image:
    try:
        return image if image.getexif().get(ExifTags.Base.Orientation, 1) == 1 else ImageOps.exif_transpose(image)
    except Exception:  # Broken EXIF fails in many ways, and the pixels are fine.
        return image


def refuse_missing(data: ImageData) -> None:
    """Fail before training, not hours into it, for the faults that the index already shows."""
    for files in (part.images for part in data.parts):
        if not isinstance(files, ImageFiles):
            continue
        missing = np.flatnonzero(files.sizes <= 0)
        if len(missing):
            others = f", like {len(missing) - 1} more" if len(missing) > 1 else ""
            raise UserError(f"The image {files.path(missing[0])} is missing or empty{others}. {_HOW_TO_SKIP}")


def without_broken(data: ImageData, cache_dir: Path, threads: int | None = None) -> ImageData:
    """Decodes every file, once until one changes, so that batches keep their size in training."""
    listed = [part.images.locations() if isinstance(part.images, ImageFiles) else [] for part in data.parts]
    # Sorted, so that another split of the same files need not decode them again.
    paths = sorted({path for own in listed for path in own})
    broken = [paths[index] for index in np.flatnonzero(~_readable(paths, cache_dir, threads))] if paths else []
    if not broken:
        return data
    kept = [
        ~np.isin(own, broken) if own else np.ones(len(part), bool) for own, part in zip(listed, data.parts, strict=True)
    ]
    note = f"Left out {counted(len(broken), 'broken or missing image')}: {some(broken, 10)}."
    return replace(data.only(np.concatenate(kept)), skipped=data.skipped + len(broken), notes=(*data.notes, note))


def _readable(paths: list[str], cache_dir: Path, threads: int | None) -> Array:
    def attempt() -> dict[str, Array]:
        with warnings.catch_warnings(), ThreadPoolExecutor(threads or os.cpu_count()) as pool:
            warnings.simplefilter("ignore")  # `decode`'s own filter is not thread-safe.
            return {"readable": np.array(list(pool.map(_decodes, paths)))}

    return cached_arrays(cache_dir / "readable" / f"v2-{stamp(paths)}.npz", attempt)["readable"]


def _decodes(path: str) -> bool:
    try:
        decode(path)
    except UserError:
        return False
    return True
