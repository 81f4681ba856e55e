"""Omniglot (Lake et al., 2015): handwritten characters, of 30 alphabets to train on and of 20 others to test."""

from pathlib import Path, PurePosixPath

import numpy as np

from seqdraw.data.decode import decode
from seqdraw.data.disk.archives import is_archive, unpacked
from seqdraw.data.disk.cache import cached_arrays, source_key
from seqdraw.data.disk.downloads import download
from seqdraw.data.disk.hosts import Link
from seqdraw.data.disk.listing import images_under, subfolders
from seqdraw.data.disk.sources import locate, not_found
from seqdraw.data.images import Array, ImageData, Split
from seqdraw.errors import UserError

URL = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python"
# The training half, then the test half, each with the checksum of its zip.
HALVES = {
    "images_background": "68d2efa1b9178cc56df9314c21c6e718",
    "images_evaluation": "6b91aef0f799c5bb55b94e3f2daec811",
}
_GIGABYTES_A_HALF = 0.01
_SIDE = 105
# Blocks of 3 x 3 pixels are averaged, so that all drawings fit in 120 MB.
_BLOCK = 3


def read_omniglot(data_dir: Path, cache_dir: Path) -> ImageData:
    sources = _find(data_dir, cache_dir)
    watched = [path for source in sources for path in _watched(source)]
    file = cache_dir / "omniglot" / f"v1-{source_key(watched)}.npz"
    stored = cached_arrays(file, lambda: _convert(sources, cache_dir))
    train, test = (Split(stored[half][..., None].repeat(3, 3), stored[f"{half}_labels"]) for half in HALVES)
    return ImageData(
        train,
        test,
        len(stored["names"]),
        official_sizes=(19_280, 13_180),
        class_names=tuple(stored["names"].tolist()),
        origins=(str(sources[0]), str(sources[1])),
    )


def _find(data_dir: Path, cache_dir: Path) -> list[Path]:
    """Each half's folder or zip."""

    def holds(folder: Path) -> bool:
        return all(_half_in(folder, half) for half in HALVES)

    # One half's zip is not the data set, so it must not be unpacked in search of both.
    root = locate(data_dir, cache_dir, ("omniglot",), holds, tuple(HALVES))
    if root is not None:
        return [source for half in HALVES if (source := _half_in(root, half))]
    missing = not_found("Omniglot", data_dir, "images_background.zip and images_evaluation.zip, or their folders,")
    links = [Link(f"{URL}/{half}.zip", f"{half}.zip", md5) for half, md5 in HALVES.items()]
    return [download(missing, _GIGABYTES_A_HALF, [link], cache_dir) / link.name for link in links]


def _half_in(folder: Path, half: str) -> Path | None:
    if is_archive(folder / f"{half}.zip"):
        return folder / f"{half}.zip"
    return folder / half if (folder / half).is_dir() else None


def _innermost(folder: Path, half: str) -> Path:
    """Unpacking a zip into a folder of its name nests the two."""
    return folder / half if (folder / half).is_dir() else folder


def _watched(source: Path) -> list[Path]:
    """A folder's time changes when it gains or loses a drawing."""
    if source.is_file():
        return [source]
    alphabets = subfolders(_innermost(source, source.name))
    return [source, *(character for alphabet in alphabets for character in subfolders(alphabet))]


def _convert(sources: list[Path], cache_dir: Path) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    names: list[str] = []
    for half, source in zip(HALVES, sources, strict=True):
        root = _innermost(unpacked(source, cache_dir) if source.is_file() else source, half)
        paths = sorted(map(PurePosixPath, images_under(root, root)))
        misplaced = [path for path in paths if len(path.parts) != 3]
        if misplaced or not paths:
            found = misplaced[0] if misplaced else "no images"
            raise UserError(f"{source} has {found}, where <alphabet>/<character>/<drawing> is needed. Get it again.")
        characters, labels = np.unique([str(path.parent) for path in paths], return_inverse=True)
        arrays[half] = np.stack([_shrunk(root / path) for path in paths])
        arrays[f"{half}_labels"] = labels + len(names)
        names += characters.tolist()
    return arrays | {"names": np.array(names)}


def _shrunk(path: Path) -> Array:
    """In whole numbers, so that every machine gets the same pixels, and with them the same run names."""
    pixels = np.asarray(decode(path))[:, :, 0]
    if pixels.shape != (_SIDE, _SIDE):
        raise UserError(f"{path} is not {_SIDE} x {_SIDE} pixels, as Omniglot's drawings are. Use dataset=folder.")
    blocks = pixels.reshape(_SIDE // _BLOCK, _BLOCK, _SIDE // _BLOCK, _BLOCK)
    return (blocks.sum((1, 3)) // _BLOCK**2).astype(np.uint8)
