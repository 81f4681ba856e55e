"""Finds a query's nearest images. The gallery passes in blocks, so memory does not grow with it."""

import logging
import math
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from seqdraw.data.disk.cache import read_arrays
from seqdraw.data.disk.listing import find_images
from seqdraw.data.images import Array
from seqdraw.data.phrases import counted, some
from seqdraw.data.preprocessing import Preprocessing
from seqdraw.errors import UserError, check_count
from seqdraw.inference.image_files import Batches, ImageReader
from seqdraw.metrics.search import best_scores

log = logging.getLogger(__name__)
MOST_MATCHES = 1000
_GALLERY_ROWS, _QUERY_ROWS, _SAMPLED_PATHS = 4096, 1024, 32
# An image that is embedded again by the same model, perhaps on another device, is at least this similar.
_SAME_EMBEDDING = 0.999
_AGAIN = "Embed the gallery again with this run, or pass its folder."


class Model(Protocol):
    """What a search needs of a `TrainedModel`."""

    classes: list[str] | None
    preprocess: Preprocessing

    def __call__(self, images: Tensor) -> Tensor: ...

    def parameters(self) -> Iterator[Tensor]: ...

    def digest(self) -> str: ...


class Match(NamedTuple):
    path: str
    similarity: float  # the cosine, from -1 to 1


def nearest_images(queries: Tensor, gallery: Batches, top: int) -> list[list[Match]]:
    """`queries` and the gallery's rows are unit vectors on the CPU. A small gallery gives fewer than `top` matches."""
    check_count("top", top, maximum=MOST_MATCHES)
    best = queries.new_full((len(queries), top), -math.inf)
    best_paths = np.full(best.shape, "", dtype=object)
    for paths, embeddings in gallery:
        names = np.array(paths, dtype=object)
        for start in range(0, len(queries), _QUERY_ROWS):
            rows = slice(start, start + _QUERY_ROWS)
            scores, places = best_scores(queries[rows] @ embeddings.T, min(top, len(paths)))
            scores, order = torch.cat([best[rows], scores], 1).sort(dim=1, descending=True, stable=True)
            candidates = np.concatenate([best_paths[rows], names[places.numpy()]], 1)
            best[rows], best_paths[rows] = scores[:, :top], np.take_along_axis(candidates, order[:, :top].numpy(), 1)
    return [
        [Match(path, score) for path, score in zip(paths, scores, strict=True) if path]
        for paths, scores in zip(best_paths.tolist(), best.tolist(), strict=True)
    ]


def gallery_blocks(model: Model, gallery: Path, reader: ImageReader | None = None) -> Batches:
    """Refuses a gallery that does not fit at once, and reads it only as it is searched."""
    if model.classes:
        raise UserError("A search is for an embedder, and this run is a classifier. Train one with loss=triplet.")
    gallery, own_reader = gallery.expanduser(), ImageReader(model.preprocess, next(model.parameters()).device)
    if gallery.suffix.lower() == ".npz":
        _refuse_other_model(model, gallery, own_reader)
        return _found_from_here(gallery)
    files, notes = find_images([gallery])
    for note in notes:
        log.warning("%s", note)
    return _embedded_blocks(model, [str(file) for file in files], reader or own_reader, warns=reader is None)


def embedded(model: Model, batches: Batches) -> Batches:
    for paths, images in batches:
        with torch.no_grad():
            embeddings = model(images).cpu()
        yield paths, embeddings


def save_embeddings(file: BinaryIO, batches: Batches, digest: str, folder: Path) -> None:
    """Through a temporary file in `folder`, so that they need not fit in memory."""
    paths: list[str] = []
    with tempfile.TemporaryFile(dir=folder) as rows:
        for names, embeddings in batches:
            paths += names
            rows.write(embeddings.numpy().tobytes())
        rows.flush()
        stored = np.memmap(rows, np.float32, "r").reshape(len(paths), -1)
        np.savez(
            file, paths=np.array(paths), embeddings=stored, model=np.array(digest), folder=np.array(str(Path.cwd()))
        )


def _found_from_here(file: Path) -> Batches:
    """Its relative paths start where it was made. If that has gone, they may start here, or beside the file."""
    start = None
    for paths, embeddings in saved_blocks(file):
        if start is None:
            made_in = map(Path, map(str, (read_arrays(file, ["folder"]) or {}).values()))
            starts = (*made_in, Path.cwd(), file.absolute().parent)
            start = max(starts, key=lambda folder: sum((folder / path).is_file() for path in paths[:_SAMPLED_PATHS]))
        yield paths if start == Path.cwd() else [str(start / path) for path in paths], embeddings


def _embedded_blocks(model: Model, paths: list[str], reader: ImageReader, warns: bool) -> Batches:
    yield from embedded(model, reader.batches(paths))
    if warns and reader.unreadable:
        log.warning(
            "Left out %s that cannot be read: %s.", counted(len(reader.unreadable), "file"), some(reader.unreadable)
        )


def _refuse_other_model(model: Model, file: Path, reader: ImageReader) -> None:
    with closing(_found_from_here(file)) as blocks:  # type: ignore[type-var]
        paths, saved = next(blocks, ([], torch.empty(0)))
    if not paths:
        raise UserError(f"{file} holds no embeddings. {_AGAIN}")
    with np.load(file, allow_pickle=False) as arrays:
        digest = str(arrays["model"]) if "model" in arrays else None
    size = model.preprocess.size
    _, own = next(embedded(model, iter([([], torch.zeros(1, 3, size, size, device=reader.device))])))
    is_same = own.shape[1] == saved.shape[1] and digest in (None, model.digest())
    if is_same and digest is None:
        # The file does not name its model, but a few of the images can show it.
        rows = {path: row for row, path in enumerate(paths) if Path(path).is_file()}
        if not rows:
            log.warning("%s does not name its model, and its images are gone, so it is taken to be this run's.", file)
            return
        names, again = next(embedded(model, reader.batches(list(rows)[:8])))
        is_same = bool((again * saved[[rows[name] for name in names]]).sum(1).median() >= _SAME_EMBEDDING)
    if not is_same:
        raise UserError(f"{file} holds the embeddings of another model. {_AGAIN}")


def saved_blocks(file: Path) -> Batches:
    if not file.is_file():
        raise UserError(f"There is no {file}. Correct the gallery's path.")
    try:
        with zipfile.ZipFile(file) as archive:
            for paths, rows in zip(_blocks_of(archive, "paths"), _blocks_of(archive, "embeddings"), strict=True):
                if rows.ndim != 2 or paths.shape != rows.shape[:1] or not np.isfinite(rows).all():
                    raise ValueError
                yield paths.astype(str).tolist(), torch.from_numpy(rows.astype(np.float32))
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, EOFError):
        raise UserError(
            f"{file} is damaged, or lacks the paths and embeddings that predict.py writes. {_AGAIN}"
        ) from None


def _blocks_of(archive: zipfile.ZipFile, name: str) -> Iterator[Array]:
    """`np.load` would read the array whole. Objects, which would need unpickling, raise ValueError."""
    with archive.open(f"{name}.npy") as member:
        version = np.lib.format.read_magic(member)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        (count, *row), is_by_column, dtype = read_header(member)
        if is_by_column:
            raise ValueError
        for start in range(0, count, _GALLERY_ROWS):
            rows = min(_GALLERY_ROWS, count - start)
            yield np.frombuffer(member.read(rows * math.prod(row) * dtype.itemsize), dtype).reshape(rows, *row)
