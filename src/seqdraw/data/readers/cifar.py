"""Reads CIFAR-10 or CIFAR-100 from the Python pickles, the binary records, Parquet, image files, or a download."""

import codecs
import hashlib
import io
import pickle
from dataclasses import dataclass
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
from seqdraw.data.readers import cifar_folders
from seqdraw.errors import UserError

_OFFICIAL_SIZES = (50_000, 10_000)
_SPLITS = ("train", "test")
_GIGABYTES = 0.17
# Images (count, 32, 32, 3), their classes, and their superclasses, which in CIFAR-10 are their classes again.
Records = tuple[Array, Array, Array]


@dataclass(frozen=True)
class Cifar:
    """What differs between the two data sets."""

    names: tuple[str, ...]  # by label
    superclasses: tuple[int, ...] | None
    files: dict[str, tuple[str, ...]]  # each split's pickles. Its binary records have the same names, with .bin
    columns: tuple[str, ...]  # of the class and of any superclass in Parquet. A pickle has their plurals
    sources: tuple[HubFiles, Link]

    @property
    def title(self) -> str:
        return f"CIFAR-{len(self.names)}"

    @property
    def key(self) -> str:
        return f"cifar{len(self.names)}"


def read_cifar(kind: Cifar, data_dir: Path, cache_dir: Path) -> ImageData:
    def holds(folder: Path) -> bool:
        return all(_files(kind, folder, split) for split in _SPLITS)

    def holds_folders(folder: Path) -> bool:
        return bool(cifar_folders.split_folders(folder, kind.names))

    hints = tuple(f"cifar{between}{len(kind.names)}" for between in ("", "-", "_"))
    contents = (rf"(^|/)({kind.files['train'][0]}(\.bin)?|train[^/]*\.parquet)$",)
    root = locate(data_dir, cache_dir, hints, holds, contents)
    if root is None and (root := locate(data_dir, cache_dir, hints, holds_folders, cifar_folders.contents(kind.names))):
        return _read_folders(kind, root, cache_dir)
    if root is None:
        archive = kind.sources[1].name
        missing = not_found(kind.title, data_dir, f"{archive}, its folder or the Parquet files")
        folder = download(missing, _GIGABYTES, kind.sources, cache_dir)
        root = folder if holds(folder) else locate(folder / archive, cache_dir, hints, holds)
        if root is None:
            raise missing
    files = {split: _files(kind, root, split) for split in _SPLITS}
    key = source_key(files["train"] + files["test"])
    stored = cached_arrays(cache_dir / kind.key / f"v1-{key}.npz", lambda: _convert(kind, files))
    train, test = (Split(stored[f"{split}_images"], stored[f"{split}_labels"]) for split in _SPLITS)
    absent = [name for split in _SPLITS for name in ShardSet.within(root, PARQUET).absent(split)]
    is_parquet = files["train"][0].suffix == ".parquet"
    return ImageData(
        train,
        test,
        len(kind.names),
        stored["superclasses"] if kind.superclasses else None,
        official_sizes=_OFFICIAL_SIZES,
        class_names=kind.names,
        notes=(f"{root} lacks {some(absent)}.",) if absent and is_parquet else (),
        origins=(some(files["train"], 1), some(files["test"], 1)),
        places_in_files=cache(partial(_places_in_files, kind, files["train"], cache_dir)),
    )


def _read_folders(kind: Cifar, root: Path, cache_dir: Path) -> ImageData:
    folders = cifar_folders.split_folders(root, kind.names)
    files = {split: cifar_folders.labelled_files(folder, kind.names) for split, folder in folders.items()}

    def convert() -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for split, own in files.items():
            arrays |= _in_one_order(split, *cifar_folders.pixels_of(own))
        return arrays

    key = stamp([str(file.absolute()) for own in files.values() for file, _ in own])
    stored = cached_arrays(cache_dir / kind.key / f"files-v1-{key}.npz", convert)
    is_lossy = any(map(cifar_folders.is_lossy, files.values()))
    return ImageData(
        Split(stored["train_images"], stored["train_labels"]),
        Split(stored["test_images"], stored["test_labels"]),
        len(kind.names),
        np.array(kind.superclasses) if kind.superclasses else None,
        official_sizes=_OFFICIAL_SIZES,
        class_names=kind.names,
        notes=("The images were saved in a lossy format, so they are not the official ones.",) if is_lossy else (),
        origins=(str(folders["train"]), str(folders["test"])),
        altered=is_lossy,
        # The folders have lost the official order, which is needed only to match CIFAR-100N's labels.
        places_in_files=partial(np.arange, len(files["train"])),
    )


def _places_in_files(kind: Cifar, paths: list[Path], cache_dir: Path) -> Array:
    def find() -> dict[str, Array]:
        images, fine, _ = _read_all(kind, paths)
        return {"places": _one_order(images, fine)}

    return cached_arrays(cache_dir / kind.key / f"places-v1-{source_key(paths)}.npz", find)["places"]


def _files(kind: Cifar, folder: Path, split: str) -> list[Path]:
    for suffix in ("", ".bin"):
        files = [folder / f"{name}{suffix}" for name in kind.files[split]]
        absent = [file for file in files if not file.is_file()]
        if absent and len(absent) < len(files):
            raise UserError(f"{folder} lacks {some([file.name for file in absent])}. Get {kind.title} again.")
        if not absent:
            return files
    files = sorted(file for file in folder.glob(f"{split}*.parquet") if not is_clutter(file.name))
    return files if files and _may_have_columns(files[0], kind.columns) else []


def _may_have_columns(file: Path, columns: tuple[str, ...]) -> bool:
    """All of Hugging Face's data sets name their files alike. Reading a damaged one says what is wrong with it."""
    import pyarrow.parquet

    try:
        return {"img", *columns} <= set(pyarrow.parquet.read_schema(file).names)
    except (OSError, ValueError):
        return True


def _convert(kind: Cifar, files: dict[str, list[Path]]) -> dict[str, Array]:
    arrays = {"superclasses": np.full(len(kind.names), -1)}
    for split, paths in files.items():
        images, fine, coarse = _read_all(kind, paths)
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


def _read_all(kind: Cifar, paths: list[Path]) -> Records:
    images, fine, coarse = (
        np.concatenate(column) for column in zip(*(_read(kind, path) for path in paths), strict=True)
    )
    return images, fine, coarse


def _read(kind: Cifar, path: Path) -> Records:
    formats = {"": _read_pickle, ".bin": _read_binary, ".parquet": _read_parquet}
    try:
        images, fine, coarse = formats[path.suffix](path, kind.columns)
        if images.shape != (len(fine), 32, 32, 3) or not 0 <= fine.min() <= fine.max() < len(kind.names):
            raise ValueError(f"its images or labels are not {kind.title}'s")
    except (pickle.UnpicklingError, EOFError, KeyError, ValueError, TypeError, AttributeError, OSError) as error:
        raise UserError(f"{path} is damaged or is not {kind.title} ({error}). Get it again.") from None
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


def _read_pickle(path: Path, columns: tuple[str, ...]) -> Records:
    with path.open("rb") as file:
        stored = _ArrayUnpickler(file, encoding="latin1").load()
    fields = {key.decode() if isinstance(key, bytes) else key: value for key, value in stored.items()}
    return _from_planes(fields["data"]), np.array(fields[f"{columns[0]}s"]), np.array(fields[f"{columns[-1]}s"])


def _read_binary(path: Path, columns: tuple[str, ...]) -> Records:
    records = np.fromfile(path, np.uint8).reshape(-1, len(columns) + 3072)  # Any superclass comes first.
    return _from_planes(records[:, len(columns) :]), records[:, len(columns) - 1], records[:, 0]


def _read_parquet(path: Path, columns: tuple[str, ...]) -> Records:
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(path, columns=["img", *columns])
    images = [np.asarray(Image.open(io.BytesIO(cell["bytes"])).convert("RGB")) for cell in table["img"].to_pylist()]
    return np.stack(images), table[columns[0]].to_numpy(), table[columns[-1]].to_numpy()
