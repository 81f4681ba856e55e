"""Looks through a user's own images for transparency and for the range of their values, to render them alike."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from seqdraw.data.decode import opened
from seqdraw.data.disk.cache import cached_arrays
from seqdraw.data.disk.changes import stamp
from seqdraw.data.images import Array, ImageData, ImageFiles
from seqdraw.data.phrases import counted, some
from seqdraw.data.rendering import Rendering, extremes, is_deep, is_transparent, levels_for
from seqdraw.errors import UserError

_PLAIN, _TRANSPARENT, _WHOLE_NUMBERS, _FLOATS = range(4)
_QUICK_FILES = 200


def with_rendering(data: ImageData, cache_dir: Path) -> ImageData:
    files = [part.images for part in data.parts if isinstance(part.images, ImageFiles)]
    paths = sorted(path for part in files for path in part.locations() if not path.lower().endswith((".jpg", ".jpeg")))
    kinds, lows, highs = _surveyed(paths, cache_dir).T

    def those(*wanted: int) -> list[str]:
        return [paths[place] for place in np.flatnonzero(np.isin(kinds, wanted))]

    if those(_WHOLE_NUMBERS) and those(_FLOATS):
        raise UserError(
            f"{those(_FLOATS)[0]} holds floats and {those(_WHOLE_NUMBERS)[0]} whole numbers of over 8 bits, which "
            "have no scale in common. Save them all in one way."
        )
    transparent, deep, levels, notes = those(_TRANSPARENT), those(_WHOLE_NUMBERS, _FLOATS), None, []
    if transparent:
        notes.append(
            f"Laid {counted(len(transparent), 'transparent image')} on a plain ground: {some(transparent, 1)}."
        )
    if deep:
        levels = levels_for(float(np.nanmin(lows)), float(np.nanmax(highs)))
        scale = "one scale, from {:,.6g} to {:,.6g}".format(*levels)
        notes.append(f"Brought {counted(len(deep), 'image')} of over 8 bits to 8 on {scale}: {some(deep, 1)}.")
    return replace(data.rendered(Rendering(levels, bool(transparent))), notes=(*data.notes, *notes))


def _surveyed(paths: list[str], cache_dir: Path) -> Array:
    """Returns each file's kind and its lowest and highest value. They are read once, until one changes."""

    def survey() -> dict[str, Array]:
        with warnings.catch_warnings(), ThreadPoolExecutor() as pool:
            warnings.simplefilter("ignore")  # The filter of `opened` is not thread-safe.
            return {"facts": np.array(list(pool.map(_facts, paths)), np.float64).reshape(-1, 3)}

    if len(paths) <= _QUICK_FILES:
        return survey()["facts"]
    return cached_arrays(cache_dir / "surveys" / f"v1-{stamp(paths)}.npz", survey)["facts"]


def _facts(path: str) -> tuple[int, float, float]:
    """Only a deep image, or one that may be transparent, is decoded."""
    try:
        with opened(path) as image:
            if is_deep(image):
                return _FLOATS if image.mode == "F" else _WHOLE_NUMBERS, *extremes(np.asarray(image))
            return _TRANSPARENT if is_transparent(image) else _PLAIN, np.nan, np.nan
    except UserError:  # Training names the file.
        return _PLAIN, np.nan, np.nan
