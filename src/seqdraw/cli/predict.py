"""`scripts/predict.py` and `seqdraw-predict`: classify or embed new images with a finished run."""

import argparse
import csv
import io
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from seqdraw.cli.console import command, log
from seqdraw.data.decode import decode
from seqdraw.data.listing import find_images
from seqdraw.data.phrases import counted, some
from seqdraw.data.preprocessing import Preprocessing
from seqdraw.engine import hardware
from seqdraw.engine.stored import StoredRun, TrainedModel
from seqdraw.errors import UserError, check_count
from seqdraw.files import atomic_write, spreadsheet_text, writing

# The paths of a batch's readable images, and what the model made of them.
Outputs = Iterator[tuple[list[str], Tensor]]


def main(argv: Sequence[str] | None = None) -> None:
    """Exits with 1 if an image could not be read, after writing the others."""
    parser = argparse.ArgumentParser(description="Classify or embed new images with a finished run.")
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("images", type=Path, nargs="+", help="files, or folders to search")
    parser.add_argument("--to", type=Path, metavar="FILE", help="default: predictions.csv, or embeddings.npz")
    parser.add_argument("--top", type=int, default=5, help="classes for each image (default: 5)")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--data-dir", help="for a run that stores no class names: where its data is now")
    parser.add_argument("--config-dir", type=Path, help="your own options, if the run's model is one")
    with command():
        if unreadable := _predict(parser.parse_intermixed_args(argv)):
            log.error("Left out %s that cannot be read: %s.", counted(len(unreadable), "file"), some(unreadable, 10))
            raise SystemExit(1)


def _predict(arguments: argparse.Namespace) -> list[str]:
    check_count("--top", arguments.top)
    check_count("--batch-size", arguments.batch_size, maximum=4096)
    model = StoredRun(arguments.run, arguments.config_dir, arguments.data_dir).model()
    default, kind = (
        (Path("predictions.csv"), "A classifier") if model.classes else (Path("embeddings.npz"), "An embedder")
    )
    target = (arguments.to or default).expanduser()
    if target.suffix.lower() != default.suffix:
        raise UserError(f"{kind} writes a {default.suffix} file. Use --to {target.with_suffix(default.suffix)}.")
    files, notes = find_images(arguments.images)
    for note in notes:
        log.warning("%s", note)
    paths = [str(file) for file in files]
    unreadable: list[str] = []
    outputs = _outputs(model, paths, hardware.choose_device(arguments.device), arguments.batch_size, unreadable)
    with writing(target, "--to"):
        target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(target, "--to") as file:
        if model.classes:
            _write_classes(file, outputs, model.classes, min(arguments.top, len(model.classes)))
        else:
            _write_embeddings(file, outputs, target.parent)
    log.info("Wrote %s for %s.", target, counted(len(paths) - len(unreadable), "image"))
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
