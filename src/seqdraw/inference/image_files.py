"""Reads new image files in batches, prepared for a trained model."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from seqdraw.data.decode import decode
from seqdraw.data.phrases import some
from seqdraw.data.preprocessing import Preprocessing
from seqdraw.errors import UserError

# The paths of a batch's images, and the images or what a model made of them.
Batches = Iterator[tuple[list[str], Tensor]]


@dataclass
class ImageReader:
    """A file that cannot be read is left out, and noted in `unreadable`."""

    preprocess: Preprocessing
    device: torch.device
    batch_size: int = 64
    workers: int = 0
    unreadable: list[str] = field(default_factory=list)

    def batches(self, paths: list[str]) -> Batches:
        workers = self.workers if len(paths) > 4 * self.batch_size else 0
        loader = DataLoader(_Images(paths, self.preprocess), self.batch_size, num_workers=workers, collate_fn=_collated)
        any_read = False
        with tqdm(total=len(paths), unit="image", leave=False) as bar:
            for read, failed, images in loader:
                self.unreadable += failed
                if read:
                    any_read = True
                    yield read, images.to(self.device)
                bar.update(len(read) + len(failed))
        if not any_read:
            raise UserError(f"None of the files can be read as an image: {some(paths)}. Check them.")


class _Images(Dataset[tuple[str, Tensor | None]]):
    def __init__(self, paths: list[str], preprocess: Preprocessing) -> None:
        self.paths, self.preprocess = paths, preprocess

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[str, Tensor | None]:
        try:
            image = decode(self.paths[index], self.preprocess.upright, self.preprocess.rendering)
            return self.paths[index], self.preprocess(image)
        except UserError:
            return self.paths[index], None


def _collated(items: list[tuple[str, Tensor | None]]) -> tuple[list[str], list[str], Tensor | None]:
    images = {path: image for path, image in items if image is not None}
    failed = [path for path, image in items if image is None]
    return list(images), failed, torch.stack(list(images.values())) if images else None
