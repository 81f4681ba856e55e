"""Runs a trained model over image files, and writes its outputs as they come."""

import csv
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from seqdraw.data.decode import decode
from seqdraw.data.phrases import some
from seqdraw.data.preprocessing import Preprocessing
from seqdraw.engine import hardware
from seqdraw.engine.stored import TrainedModel
from seqdraw.errors import UserError
from seqdraw.files import atomic_write, spreadsheet_text, writing

# The paths of a batch's readable images, and what the model made of them.
Outputs = Iterator[tuple[list[str], Tensor]]


def predict(
    model: TrainedModel, paths: list[str], target: Path, device: torch.device, batch_size: int, top: int
) -> list[str]:
    """Writes a classifier's CSV or an embedder's `.npz`. Returns the paths that could not be read."""
    unreadable: list[str] = []
    outputs = _outputs(model, paths, device, batch_size, unreadable)
    with writing(target, "--to"):
        target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(target, "--to") as file:
        if model.classes:
            _write_classes(file, outputs, model.classes, min(top, len(model.classes)))
        else:
            _write_embeddings(file, outputs, target.parent)
    return unreadable


class _Images(Dataset[tuple[str, Tensor | None]]):
    def __init__(self, paths: list[str], preprocess: Preprocessing) -> None:
        self.paths, self.preprocess = paths, preprocess

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[str, Tensor | None]:
        try:
            return self.paths[index], self.preprocess(decode(self.paths[index], self.preprocess.upright))
        except UserError:
            return self.paths[index], None


def _collated(items: list[tuple[str, Tensor | None]]) -> tuple[list[str], list[str], Tensor | None]:
    images = {path: image for path, image in items if image is not None}
    failed = [path for path, image in items if image is None]
    return list(images), failed, torch.stack(list(images.values())) if images else None


@torch.no_grad()
def _outputs(model: TrainedModel, paths: list[str], device: torch.device, size: int, unreadable: list[str]) -> Outputs:
    model.to(device)
    workers = hardware.default_workers(device) if len(paths) > 4 * size else 0
    loader = DataLoader(_Images(paths, model.preprocess), size, num_workers=workers, collate_fn=_collated)
    with tqdm(total=len(paths), unit="image", leave=False) as bar:
        for read, failed, images in loader:
            unreadable += failed
            if read:
                yield read, (model.probabilities if model.classes else model)(images.to(device)).cpu()
            bar.update(len(read) + len(failed))
    if len(unreadable) == len(paths):
        raise UserError(f"None of the files can be read as an image: {some(unreadable)}. Check them.")


def _write_classes(file: BinaryIO, outputs: Outputs, classes: list[str], top: int) -> None:
    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["path", *(f"{word}_{rank}" for rank in range(1, top + 1) for word in ("class", "probability"))])
    for paths, probabilities in outputs:
        for path, chances, numbers in zip(paths, *(part.tolist() for part in probabilities.topk(top)), strict=True):
            pairs = (
                (spreadsheet_text(classes[n]), round(chance, 6)) for n, chance in zip(numbers, chances, strict=True)
            )
            writer.writerow([spreadsheet_text(path), *(cell for pair in pairs for cell in pair)])
    text.detach()


def _write_embeddings(file: BinaryIO, outputs: Outputs, folder: Path) -> None:
    """Through a file, so that they need not fit in memory."""
    embedded: list[str] = []
    with tempfile.TemporaryFile(dir=folder) as rows:
        for paths, embeddings in outputs:
            embedded += paths
            rows.write(embeddings.numpy().tobytes())
        rows.flush()
        np.savez(file, paths=np.array(embedded), embeddings=np.memmap(rows, np.float32, "r").reshape(len(embedded), -1))
