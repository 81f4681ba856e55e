"""Top-k classification, on one device or many."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqdraw.data.batching import in_batches
from seqdraw.data.images import Array
from seqdraw.data.loaders import Loader, augmentation_keys
from seqdraw.metrics import label_ranks
from seqdraw.streams import stream
from seqdraw.tasks.runtime import Runtime


class Share(NamedTuple):
    """A rank's part of a batch. Images beyond the labels only keep batch norm company."""

    images: Tensor
    labels: Tensor
    weight: float  # makes the mean over the ranks the mean over the batch


class _Objective(nn.Module):
    """Model and loss as one module, so that both are compiled and both have their gradients averaged."""

    def __init__(self, model: nn.Module, loss: nn.Module, runtime: Runtime) -> None:
        super().__init__()
        self.model, self.loss, self.runtime = model, loss, runtime

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        with self.runtime.autocast():
            logits = self.model(images)
        if len(labels) == 0:
            return 0 * logits.float().sum()
        return self.loss(logits[: len(labels)].float(), labels)


class Classification:
    evaluates_untrained = False

    def __init__(
        self,
        model: nn.Module,
        loss: nn.Module,
        train: Loader,
        evaluations: dict[str, Loader],
        batch_size: int,
        ks: Sequence[int],
        seed: int,
        runtime: Runtime,
    ) -> None:
        """`evaluations` maps a prefix of the metrics' names to its images. `batch_size` is over all ranks."""
        self.model = runtime.place(model)
        self.parts = {"model": self.model, "loss": loss.to(runtime.device)}
        self.train, self.evaluations = train, evaluations
        self.batch_size, self.ks, self.seed, self.runtime = batch_size, ks, seed, runtime
        self.steps_per_epoch = len(in_batches(np.arange(len(train.split)), batch_size))
        self._objective = runtime.for_training(_Objective(self.model, loss, runtime))

    def batches(self, epoch: int, start: int) -> Generator[Share, None, None]:
        batches = in_batches(stream(self.seed, "order", epoch).permutation(len(self.train.split)), self.batch_size)
        keys = augmentation_keys(batches, stream(self.seed, "augmentation", epoch))[start:]
        batches = batches[start:]
        with closing(self.train.batches([*map(self._padded, batches)], [*map(self._padded, keys)])) as loaded:
            for batch, (images, labels) in zip(batches, loaded, strict=True):
                own = len(self.runtime.share(batch))
                yield Share(images, labels[:own], own * self.runtime.world_size / len(batch))

    def _padded(self, items: Array) -> Array:
        own = self.runtime.share(items)
        return own if len(own) > 1 else np.concatenate([own, items[[0, -1]]])[:2]

    def loss(self, batch: Share) -> Tensor:
        if not self.model.training:
            self.model.train()
        return self._objective(batch.images, batch.labels) * batch.weight

    def after_step(self, steps_done: int, total_steps: int) -> None:
        return None

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        self.model.eval()
        self.runtime.share_buffers(self.model)
        return {
            f"{prefix}top{k}": 100 * hits / len(loader.split)
            for prefix, loader in self.evaluations.items()
            for k, hits in zip(self.ks, self._hits(loader), strict=True)
        }

    def _hits(self, loader: Loader) -> list[int]:
        ks = torch.tensor(self.ks, device=self.runtime.device)
        hits = torch.zeros_like(ks)
        own = self.runtime.share(np.arange(len(loader.split)))
        batches = in_batches(own, max(1, self.batch_size // self.runtime.world_size)) if len(own) else []
        with closing(loader.batches(batches)) as loaded, self.runtime.autocast():
            for images, labels in loaded:
                hits += (label_ranks(self.model(images), labels)[:, None] < ks).sum(0)
        return self.runtime.sum_over_ranks(hits).tolist()

    def figures(self) -> dict[str, Any]:
        return {}
