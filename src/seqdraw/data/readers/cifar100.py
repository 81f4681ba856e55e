"""CIFAR-100 (Krizhevsky, 2009): the Python pickles, the binary records, Parquet, image files, or a download."""

import codecs
import hashlib
import io
import pickle
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from seqdraw.data.disk.cache import cached_arrays, source_key
from seqdraw.data.disk.changes import stamp
from seqdraw.data.disk.downloads import download
from seqdraw.data.disk.hosts import HubFiles, Link
from seqdraw.data.disk.listing import is_clutter
from seqdraw.data.disk.shard_sets import PARQUET, ShardSet
from seqdraw.data.disk.sources import locate, not_found
from seqdraw.data.images import Array, ImageData, Split
from seqdraw.data.phrases import some
from seqdraw.data.readers import cifar100_folders
from seqdraw.data.readers.cifar100_classes import NAMES, SUPERCLASSES
from seqdraw.errors import UserError

URL = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
MD5 = "eb9058c3a382ffc7106e4002c42a8d85"
# The same archive on Hugging Face, which is tried first because Toronto's server is slow.
MIRROR = ("nakroy/cifar100-python", "201a32345d2c6b970e1a36c582930c83e09c96d2")
_ARCHIVE, _GIGABYTES = "cifar-100-python.tar.gz", 0.17
CLASSES = 100
_CONTENTS = (r"(^|/)train(\.bin|[^/]*\.parquet)?$",)
_OFFICIAL_SIZES = (50_000, 10_000)
_SPLITS = ("train", "test")
# Images (count, 32, 32, 3), fine labels and coarse labels.
Records = tuple[Array, Array, Array]


def read_cifar100(data_dir: Path, cache_dir: Path) -> ImageData:
    def holds(folder: Path) -> bool:
        return all(_files(folder, split) for split in _SPLITS)

    hints = ("cifar100", "cifar-100", "cifar_100")
    root = locate(data_dir, cache_dir, hints, holds, _CONTENTS)
    if root is None and (root := locate(data_dir, cache_dir, hints, _holds_folders, cifar100_folders.CONTENTS)):
        return _read_folders(root, cache_dir)
    if root is None:
        missing = not_found("CIFAR-100", data_dir, "cifar-100-python.tar.gz, its folder or the Parquet files")
        sources = (HubFiles(*MIRROR, {_ARCHIVE: (MD5,)}), Link(URL, _ARCHIVE, MD5))
        root = locate(download(missing, _GIGABYTES, sources, cache_dir) / _ARCHIVE, cache_dir, hints, holds)
        if root is None:
            raise missing
    files = {split: _files(root, split) for split in _SPLITS}
    key = source_key(files["train"] + files["test"])
    stored = cached_arrays(cache_dir / "cifar100" / f"v1-{key}.npz", lambda: _convert(files))
    train, test = (Split(stored[f"{split}_images"], stored[f"{split}_labels"]) for split in _SPLITS)
    absent = [name for split in _SPLITS for name in ShardSet.within(root, PARQUET).absent(split)]
    is_parquet = files["train"][0].suffix == ".parquet"
    return ImageData(
        train,
        test,
        CLASSES,
        stored["superclasses"],
        official_sizes=_OFFICIAL_SIZES,
        class_names=NAMES,
        notes=(f"{root} lacks {some(absent)}.",) if absent and is_parquet else (),
        origins=(some(files["train"], 1), some(files["test"], 1)),
        places_in_files=cache(partial(_places_in_files, files["train"], cache_dir)),
    )


def _holds_folders(folder: Path) -> bool:
    return bool(cifar100_folders.split_folders(folder))


def _read_folders(root: Path, cache_dir: Path) -> ImageData:
    folders = cifar100_folders.split_folders(root)
    files = {split: cifar100_folders.labelled_files(folder) for split, folder in folders.items()}

    def convert() -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for split, own in files.items():
            arrays |= _in_one_order(split, *cifar100_folders.pixels_of(own))
        return arrays

    key = stamp([str(file.absolute()) for own in files.values() for file, _ in own])
    stored = cached_arrays(cache_dir / "cifar100" / f"files-v1-{key}.npz", convert)
    is_lossy = any(map(cifar100_folders.is_lossy, files.values()))
    return ImageData(
        Split(stored["train_images"], stored["train_labels"]),
        Split(stored["test_images"], stored["test_labels"]),
        CLASSES,
        np.array(SUPERCLASSES),
        official_sizes=_OFFICIAL_SIZES,
        class_names=NAMES,
        notes=("The images were saved in a lossy format, so they are not the official ones.",) if is_lossy else (),
        origins=(str(folders["train"]), str(folders["test"])),
        altered=is_lossy,
        # The folders have lost the official order, which is needed only to match CIFAR-100N's labels.
        places_in_files=partial(np.arange, len(files["train"])),
    )


def _places_in_files(paths: list[Path], cache_dir: Path) -> Array:
    def find() -> dict[str, Array]:
        images, fine, _ = _read_all(paths)
        return {"places": _one_order(images, fine)}

    return cached_arrays(cache_dir / "cifar100" / f"places-v1-{source_key(paths)}.npz", find)["places"]


def _files(folder: Path, split: str) -> list[Path]:
    for name in (split, f"{split}.bin"):
        if (folder / name).is_file():
            return [folder / name]
    return sorted(file for file in folder.glob(f"{split}*.parquet") if not is_clutter(file.name))


def _convert(files: dict[str, list[Path]]) -> dict[str, Array]:
    arrays = {"superclasses": np.full(CLASSES, -1)}
    for split, paths in files.items():
        images, fine, coarse = _read_all(paths)
        arrays |= _in_one_order(split, images, fine)
        arrays["superclasses"][fine] = coarse
    return arrays


def _in_one_order(split: str, images: Array, labels: Array) -> dict[str, Array]:
    order = _one_order(images, labels)
    return {f"{split}_images": np.ascontiguousarray(images[order]), f"{split}_labels": labels[order]}


def _one_order(images: Array, labels: Array) -> Array:
    """Copies are shuffled differently. One order gives them all the same subsets and noisy labels."""
    digests = np.array([hashlib.sha256(image.tobytes()).hexdigest() for image in images])
    return np.lexsort((digests, labels))


def _read_all(paths: list[Path]) -> Records:
    images, fine, coarse = (np.concatenate(column) for column in zip(*map(_read, paths), strict=True))
    return images, fine, coarse


def _read(path: Path) -> Records:
    formats: dict[str, Callable[[Path], Records]] = {"": _read_pickle, ".bin": _read_binary, ".parquet": _read_parquet}
    try:
        images, fine, coarse = formats[path.suffix](path)
        if images.shape != (len(fine), 32, 32, 3) or not 0 <= fine.min() <= fine.max() < CLASSES:
            raise ValueError("its images or labels are not CIFAR-100's")
    except (pickle.UnpicklingError, EOFError, KeyError, ValueError, TypeError, AttributeError, OSError) as error:
        raise UserError(f"{path} is damaged or is not CIFAR-100 ({error}). Get it again.") from None
    return images, fine.astype(np.int64), coarse.astype(np.int64)


def _from_planes(rows: Array) -> Array:
    return rows.astype(np.uint8).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)


class _ArrayUnpickler(pickle.Unpickler):
    """Builds arrays and plain containers, and calls nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        sample = np.zeros(1)
        allowed = {
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("numpy.core.multiarray", "_reconstruct"): sample.__reduce__()[0],
            ("numpy.core.multiarray", "scalar"): sample[0].__reduce__()[0],
            ("numpy.core.numeric", "_frombuffer"): sample.__reduce_ex__(5)[0],
            ("_codecs", "encode"): codecs.encode,
        }
        key = (module.replace("numpy._core", "numpy.core"), name)
        if key not in allowed:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return allowed[key]


def _read_pickle(path: Path) -> Records:
    with path.open("rb") as file:
        stored = _ArrayUnpickler(file, encoding="latin1").load()
    fields = {key.decode() if isinstance(key, bytes) else key: value for key, value in stored.items()}
    return _from_planes(fields["data"]), np.array(fields["fine_labels"]), np.array(fields["coarse_labels"])


def _read_binary(path: Path) -> Records:
    records = np.fromfile(path, np.uint8).reshape(-1, 2 + 3072)
    return _from_planes(records[:, 2:]), records[:, 1], records[:, 0]


def _read_parquet(path: Path) -> Records:
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(path, columns=["img", "fine_label", "coarse_label"])
    images = [np.asarray(Image.open(io.BytesIO(cell["bytes"])).convert("RGB")) for cell in table["img"].to_pylist()]
    return np.stack(images), table["fine_label"].to_numpy(), table["coarse_label"].to_numpy()
