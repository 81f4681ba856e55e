"""Batches of normalised, channels-last images on the training device.

A loader is given an epoch's batches of indices and, for training, a random key per image. So what an image
looks like depends on no worker and no rank.
"""

import math
import signal
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, get_worker_info

from seqdraw.data.augment import centre_crop, crop_flip_rotate, random_resized_crop
from seqdraw.data.decode import decode
from seqdraw.data.images import Array, ImageFiles, Split
from seqdraw.errors import UserError

Batch = tuple[Tensor, Tensor]
Batches = Generator[Batch, None, None]
KEY_BITS = 60


@dataclass(frozen=True)
class Pipeline:
    image_size: int
    mean: Sequence[float]
    std: Sequence[float]
    square_test_resize: bool = False
    device: torch.device = torch.device("cpu")  # noqa: RUF009  Immutable.
    workers: int = 0


def augmentation_keys(batches: Sequence[Array], random: np.random.RandomState) -> list[Array]:
    return [random.randint(2**KEY_BITS, size=len(batch), dtype=np.int64) for batch in batches]


class Loader:
    """Images in an array live on the device. Files are decoded by workers, or once if `keep_decoded`."""

    def __init__(self, split: Split, pipeline: Pipeline, keep_decoded: bool = False) -> None:
        self.split = split
        self.pipeline = pipeline
        self.keep_decoded = keep_decoded
        std, mean = (torch.tensor(values, device=pipeline.device) for values in (pipeline.std, pipeline.mean))
        self._scale, self._shift = 1 / (255 * std), -mean / std
        self._labels = torch.from_numpy(split.labels).to(pipeline.device)
        in_memory = not isinstance(split.images, ImageFiles)
        self._resident = torch.from_numpy(split.images).to(pipeline.device) if in_memory else None

    def batches(self, batches: Sequence[Array], keys: Sequence[Array] | None = None) -> Batches:
        """Augmented if there are `keys`. Close the generator to stop its workers."""
        if not batches:
            return
        device = self.pipeline.device
        if self.keep_decoded and self._resident is None:
            everything = np.array_split(np.arange(len(self.split)), len(self.split) // 64 + 1)
            self._resident = torch.cat(list(self._decoded(everything, None)))
        # One copy to the device for the whole epoch.
        indices = torch.from_numpy(np.concatenate(batches)).to(device)
        spans = [slice(*ends) for ends in pairwise(accumulate(map(len, batches), initial=0))]
        source: Generator[Tensor, None, None]
        if (images := self._resident) is None:
            source = self._decoded(batches, keys)
        elif keys is None:
            source = (images.index_select(0, indices[span]) for span in spans)
        else:
            uniforms = _four_uniforms(np.concatenate(keys)).to(device)
            source = (crop_flip_rotate(images, indices[span], uniforms[span]) for span in spans)
        try:
            for span, pixels in zip(spans, source, strict=True):
                yield self._normalised(pixels), self._labels.index_select(0, indices[span])
        finally:
            source.close()

    def _normalised(self, pixels: Tensor) -> Tensor:
        # Over whole rows, because a last dimension of 3 does not vectorise.
        width = pixels.shape[2]
        scale, shift = self._scale.repeat(width), self._shift.repeat(width)
        if pixels.device.type == "cpu":  # On one thread: torch's idle ones would spin on the workers' cores.
            rows = torch.from_numpy(np.empty(pixels.shape, np.float32)).flatten(2)
            for row, source in zip(rows.numpy(), pixels.flatten(2).numpy(), strict=True):
                np.add(np.multiply(source, scale.numpy(), out=row), shift.numpy(), out=row)
        else:
            rows = pixels.flatten(2).float().mul_(scale).add_(shift)
        images = rows.view(pixels.shape).permute(0, 3, 1, 2)
        if width != self.pipeline.image_size:
            images = F.interpolate(images, self.pipeline.image_size, mode="bilinear", antialias=True)
        return images

    def _decoded(self, batches: Sequence[Array], keys: Sequence[Array] | None) -> Generator[Tensor, None, None]:
        assert isinstance(self.split.images, ImageFiles)
        device = self.pipeline.device
        loader = DataLoader(
            _DecodedBatches(self.split.images, self.pipeline, batches, keys),
            batch_size=None,
            num_workers=min(self.pipeline.workers, len(batches)),
            pin_memory=device.type == "cuda",
            worker_init_fn=_leave_signals_to_the_trainer,
            generator=torch.Generator(),  # Keeps it from drawing on the default one.
        )
        iterator = iter(loader)
        try:
            checked = map(_raise_if_failed, iterator)
            yield from (_prefetched(checked, device) if device.type == "cuda" else (b.to(device) for b in checked))
        finally:
            if loader.num_workers:
                iterator._shutdown_workers()  # type: ignore[attr-defined]


class _DecodedBatches(Dataset[Tensor | UserError]):
    def __init__(self, files: ImageFiles, pipeline: Pipeline, batches: Sequence[Array], keys: Sequence[Array] | None):
        self.files, self.pipeline, self.batches, self.keys = files, pipeline, batches, keys

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, step: int) -> Tensor | UserError:
        size = self.pipeline.image_size
        pixels = _empty_pixels(len(self.batches[step]), size, size, 3)
        for row, index in enumerate(self.batches[step]):
            try:
                image = decode(self.files.location(index), self.files.upright)
            except UserError as error:
                return error  # Raised in a worker, it would arrive wrapped in a traceback.
            if self.keys is None:
                pixels[row] = centre_crop(image, size, self.pipeline.square_test_resize)
            else:
                pixels[row] = random_resized_crop(image, size, int(self.keys[step][row]))
        return pixels


def _empty_pixels(*shape: int) -> Tensor:
    """A worker writes straight into shared memory, as torch's own collation does, which spares a copy."""
    if get_worker_info() is None:
        return torch.empty(shape, dtype=torch.uint8)
    return torch.empty(0, dtype=torch.uint8).set_(torch.UntypedStorage._new_shared(math.prod(shape))).view(shape)


def _raise_if_failed(batch: Tensor | UserError) -> Tensor:
    if isinstance(batch, UserError):
        raise batch
    return batch


def _four_uniforms(keys: Array) -> Tensor:
    bits = KEY_BITS // 4
    fields = (keys[:, None] >> (bits * np.arange(4))) % 2**bits
    return torch.from_numpy(((fields + 0.5) / 2**bits).astype(np.float32))


def _leave_signals_to_the_trainer(worker: Any) -> None:
    """SLURM and Ctrl-C signal every process. Workers must live until the checkpoint is written."""
    for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)


def _prefetched(batches: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    """Copy on a stream of its own, so that a batch travels while the GPU works on the steps before it."""
    copies = torch.cuda.Stream(device)
    for batch in batches:
        with torch.cuda.stream(copies):
            moved = batch.to(device, non_blocking=True)
        torch.cuda.current_stream(device).wait_stream(copies)
        moved.record_stream(torch.cuda.current_stream(device))
        yield moved
