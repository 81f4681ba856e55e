"""Batches of normalised, channels-last images on the training device.

A loader is given an epoch's batches of indices and, for training, a random key per image. So what an image
looks like depends on no worker and no rank.
"""

import atexit
import math
import multiprocessing
import signal
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from multiprocessing.util import Finalize
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, get_worker_info

from seqdraw.data.augment import centre_crop, crop_flip_rotate, random_resized_crop
from seqdraw.data.batching import in_batches
from seqdraw.data.decode import decode
from seqdraw.data.images import Array, ImageFiles, Split
from seqdraw.errors import UserError

Batch = tuple[Tensor, Tensor]
Batches = Generator[Batch, None, None]
# A batch's indices, and its images' keys if they are to be augmented.
_Request = tuple[Array, Array | None]
KEY_BITS = 60
# Files that would take more than this are decoded afresh each time.
DECODED_BYTES = 2**31
# With no activations to keep for a gradient, several training batches fit in the memory of one.
_GPU_TEST_BATCHES = 4
_FEATURES_AT_ONCE = 1024


@dataclass(frozen=True)
class Pipeline:
    image_size: int
    mean: Sequence[float]
    std: Sequence[float]
    square_test_resize: bool = False
    device: torch.device = torch.device("cpu")  # noqa: RUF009  Immutable.
    workers: int = 0
    crop_and_flip: bool = True
    transform: Callable[[Tensor], Tensor] | None = None  # of each uint8 training image, after the crop
    padding: int = 4  # of the crop of an image in an array
    degrees: float = 15  # its largest rotation


def augmentation_keys(batches: Sequence[Array], random: np.random.RandomState) -> list[Array]:
    return [random.randint(2**KEY_BITS, size=len(batch), dtype=np.int64) for batch in batches]


class Inputs(NamedTuple):
    """All that varies from one batch to the next. `Loader.load` turns it into images without the host's help."""

    indices: Tensor
    uniforms: Tensor | None = None  # for augmenting on the device
    pixels: Tensor | None = None  # if the host has prepared them


class Loader:
    """Images or features in an array live on the device. Workers decode files, only once if `keep_decoded`."""

    def __init__(self, split: Split, pipeline: Pipeline, keep_decoded: bool = False) -> None:
        self.split = split
        self.pipeline = pipeline
        self.keep_decoded = keep_decoded and len(split) * 3 * pipeline.image_size**2 <= DECODED_BYTES
        std, mean = (torch.tensor(values, device=pipeline.device) for values in (pipeline.std, pipeline.mean))
        self._scale, self._shift = 1 / (255 * std), -mean / std
        self._labels = torch.from_numpy(split.labels).to(pipeline.device)
        in_memory = not isinstance(split.images, ImageFiles)
        self._resident = torch.from_numpy(split.images).to(pipeline.device) if in_memory else None
        self._decoder: DataLoader[Any] | None = None
        self._requests: list[_Request] = []

    def close(self) -> None:
        """Stops the workers, which otherwise stay for the next epoch."""
        _stop_workers(self._decoder)
        self._decoder = None

    @property
    def holds_features(self) -> bool:
        return self._resident is not None and self._resident.ndim == 2

    @property
    def is_on_device(self) -> bool:
        return self._resident is not None

    def in_order(self, batch_size: int, indices: Array | None = None) -> Batches:
        """All the images, or those of `indices`, as for testing. A GPU takes more than `batch_size` at a time."""
        indices = np.arange(len(self.split)) if indices is None else indices
        if self.holds_features:
            batch_size = max(batch_size, _FEATURES_AT_ONCE)
        elif self.pipeline.device.type == "cuda" and (self.is_on_device or self.keep_decoded):
            batch_size *= _GPU_TEST_BATCHES
        return self.batches(in_batches(indices, batch_size) if len(indices) else [])

    def batches(self, batches: Sequence[Array], keys: Sequence[Array] | None = None) -> Batches:
        """Augmented if there are `keys`. A loader of files serves one such call at a time."""
        with closing(self.inputs(batches, keys)) as inputs:
            yield from map(self.load, inputs)

    def inputs(self, batches: Sequence[Array], keys: Sequence[Array] | None = None) -> Generator[Inputs, None, None]:
        """The host's half of `batches`."""
        if not batches:
            return
        device = self.pipeline.device
        if self.keep_decoded and self._resident is None:
            everything = np.array_split(np.arange(len(self.split)), len(self.split) // 64 + 1)
            self._resident = torch.cat(list(self._decoded(everything, None)))
            self.close()
        # One copy to the device for the whole epoch.
        sizes = [len(batch) for batch in batches]
        indices = torch.from_numpy(np.concatenate(batches)).to(device).split(sizes)
        if self._resident is None:
            with closing(self._decoded(batches, keys)) as decoded:
                yield from (Inputs(chosen, pixels=pixels) for chosen, pixels in zip(indices, decoded, strict=True))
        elif keys is None or self.holds_features:
            yield from map(Inputs, indices)
        else:
            uniforms = _four_uniforms(np.concatenate(keys)).to(device).split(sizes)
            for chosen, numbers, own_keys in zip(indices, uniforms, keys, strict=True):
                inputs = Inputs(chosen, numbers if self.pipeline.crop_and_flip else None)
                if transform := self.pipeline.transform:
                    pairs = zip(self._gathered(inputs).cpu(), own_keys, strict=True)
                    pixels = torch.stack([_transformed(image, transform, int(key)) for image, key in pairs])
                    inputs = Inputs(chosen, pixels=pixels.to(device))
                yield inputs

    def load(self, inputs: Inputs) -> Batch:
        """The device's half: gathers, augments and normalises."""
        labels = self._labels.index_select(0, inputs.indices)
        values = self._gathered(inputs) if inputs.pixels is None else inputs.pixels
        return (values if self.holds_features else self._normalised(values)), labels

    def _gathered(self, inputs: Inputs) -> Tensor:
        assert self._resident is not None
        if inputs.uniforms is None:
            return self._resident.index_select(0, inputs.indices)
        return crop_flip_rotate(
            self._resident, inputs.indices, inputs.uniforms, self.pipeline.padding, self.pipeline.degrees
        )

    def _normalised(self, pixels: Tensor) -> Tensor:
        # Over whole rows, because a last dimension of 3 does not vectorise.
        width = pixels.shape[2]
        scale, shift = self._scale.repeat(width), self._shift.repeat(width)
        # On one thread while workers decode: torch's idle ones would spin on their cores.
        if pixels.device.type == "cpu" and not self.is_on_device:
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
        if self._decoder is None:
            workers = min(self.pipeline.workers, len(self.split))
            self._decoder = DataLoader(
                _DecodedBatches(self.split.images, self.pipeline),
                batch_size=None,
                sampler=self._requests,
                num_workers=workers,
                multiprocessing_context=worker_start_method() if workers else None,
                persistent_workers=workers > 0,
                pin_memory=device.type == "cuda",
                worker_init_fn=_leave_signals_to_the_trainer,
                generator=torch.Generator(),  # Keeps it from drawing on the default one.
            )
            # They ignore the signal with which Python ends its children, so an exit would wait for them for ever.
            # Registered now, this runs before torch notes the exit, after which it stops no workers.
            atexit.register(Finalize(self, _stop_workers, (self._decoder,)))
        self._requests[:] = zip(batches, [None] * len(batches) if keys is None else keys, strict=True)
        checked = map(_raise_if_failed, self._decoder)
        try:
            yield from _prefetched(checked, device) if device.type == "cuda" else (one.to(device) for one in checked)
        except Exception:
            self.close()  # The traceback keeps the loader alive, perhaps for long.
            raise


def worker_start_method() -> str:
    """Returns Python's own. In a job of joblib's launcher the default is loky's, which torch's workers cannot use."""
    current, usual = multiprocessing.get_start_method(allow_none=True), multiprocessing.get_all_start_methods()
    return current if current in usual else usual[0]


def _stop_workers(decoder: DataLoader[Any] | None) -> None:
    workers = getattr(decoder, "_iterator", None)
    if workers is not None:
        workers._shutdown_workers()


class _DecodedBatches(Dataset[Tensor | UserError]):
    def __init__(self, files: ImageFiles, pipeline: Pipeline) -> None:
        self.files, self.pipeline = files, pipeline

    def __getitem__(self, request: _Request) -> Tensor | UserError:
        (indices, keys), size = request, self.pipeline.image_size
        pixels = _empty_pixels(len(indices), size, size, 3)
        for row, index in enumerate(indices):
            try:
                image = decode(self.files.location(index), self.files.upright, self.files.rendering)
            except UserError as error:
                return error  # Raised in a worker, it would arrive wrapped in a traceback.
            pixels[row] = self._prepared(image, None if keys is None else int(keys[row]))
        return pixels

    def _prepared(self, image: Image.Image, key: int | None) -> Tensor:
        pipeline = self.pipeline
        if key is None or not pipeline.crop_and_flip:
            pixels = centre_crop(image, pipeline.image_size, pipeline.square_test_resize)
        else:
            pixels = random_resized_crop(image, pipeline.image_size, key)
        return _transformed(pixels, pipeline.transform, key) if pipeline.transform and key is not None else pixels


def _transformed(pixels: Tensor, transform: Callable[[Tensor], Tensor], key: int) -> Tensor:
    """torchvision's transforms take the channels first, and draw from the default generator."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(key)
        return transform(pixels.permute(2, 0, 1)).permute(1, 2, 0)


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
