"""Turns an image file into RGB pixels, whatever its mode or name."""

import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from seqdraw.data.disk.cache import cached_arrays
from seqdraw.data.disk.changes import stamp
from seqdraw.data.disk.packs import open_image
from seqdraw.data.images import Array, ImageData, ImageFiles
from seqdraw.data.phrases import counted, some
from seqdraw.data.rendering import Rendering, to_rgb
from seqdraw.errors import UserError

# No plugin that starts another program, as EPS would.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "GIF", "TIFF", "PPM", "AVIF")
_HOW_TO_SKIP = "Replace it, or set dataset.skip_broken=true to leave such files out."


def decode(path: Path | str, upright: bool = False, rendering: Rendering | None = None) -> Image.Image:
    with opened(path) as image:
        image.load()
        return to_rgb(image, upright, rendering)


def image_size(path: Path | str) -> tuple[int, int] | None:
    """From the file's header. None if it cannot be read: training names the file."""
    try:
        with opened(path) as image:
            return image.size
    except UserError:
        return None


@contextmanager
def opened(path: Path | str) -> Iterator[Image.Image]:
    Image.init()
    try:
        with warnings.catch_warnings(), open_image(path) as file:
            warnings.simplefilter("ignore")
            yield Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        unknown = "not an image, or of a type or bit depth that is not read"
        reason = unknown if isinstance(error, Image.UnidentifiedImageError) else error
        raise UserError(f"Cannot read the image {path} ({reason}). {_HOW_TO_SKIP}") from None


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
