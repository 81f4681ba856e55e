"""Metric learning with a sampler, on one device."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqdraw.data.batching import BalancedBatches, in_batches
from seqdraw.data.loaders import Batch, Batches, Loader, augmentation_keys
from seqdraw.errors import Diverged
from seqdraw.metrics import retrieval_metrics
from seqdraw.samplers import ASRSampler, TripletSampler
from seqdraw.streams import stream
from seqdraw.tasks.runtime import Runtime


class Retrieval:
    """Gradients see only `train`, and the sampler's policy only `validation`."""

    evaluates_untrained = True

    def __init__(
        self,
        model: nn.Module,
        loss: nn.Module,
        sampler: TripletSampler,
        train: Loader,
        validation: Loader | None,
        test: Loader,
        batch_size: int,
        images_per_class: int,
        ks: Sequence[int],
        seed: int,
        runtime: Runtime,
    ) -> None:
        self.model, self.sampler = runtime.place(model), sampler
        self.parts = {"model": self.model, "loss": loss.to(runtime.device), "sampler": sampler}
        self.train, self.validation, self.test = train, validation, test
        self.batch_size, self.ks, self.seed, self.runtime = batch_size, ks, seed, runtime
        self._batches = BalancedBatches(train.split.labels, batch_size, images_per_class)
        self.steps_per_epoch = self._batches.steps
        self._embed, self._loss = runtime.for_training(self.model), runtime.for_training(loss)
        self._test_embeddings: Tensor | None = None

    def batches(self, epoch: int, start: int) -> Batches:
        batches = self._batches.epoch(stream(self.seed, "order", epoch))
        keys = augmentation_keys(batches, stream(self.seed, "augmentation", epoch))
        return self.train.batches(batches[start:], keys[start:])

    def loss(self, batch: Batch) -> Tensor:
        images, labels = batch
        if not self.model.training:
            self.model.train()
        with self.runtime.autocast():
            embeddings = self._embed(images)
        anchors, positives, negatives, valid = self.sampler.draw(embeddings, labels)
        return self._loss(embeddings, labels, (anchors, positives, negatives), valid)

    def after_step(self, steps_done: int, total_steps: int) -> dict[str, Any] | None:
        if not isinstance(self.sampler, ASRSampler) or steps_done % self.sampler.interval:
            return None
        assert self.validation is not None
        record = self.sampler.update(*self._embeddings(self.validation), progress=steps_done / total_steps)
        return {f"asr/{name}": value for name, value in record.items() if name != "reading"}

    def evaluate(self) -> dict[str, float]:
        self._test_embeddings, labels = self._embeddings(self.test)
        metrics = retrieval_metrics(self._test_embeddings, labels, self.ks)
        if self.validation is not None:
            held_out = retrieval_metrics(*self._embeddings(self.validation), ks=[1])
            metrics |= {f"val_{name}": value for name, value in held_out.items()}
        return metrics

    @torch.no_grad()
    def _embeddings(self, loader: Loader) -> tuple[Tensor, Tensor]:
        self.model.eval()
        batches = in_batches(np.arange(len(loader.split)), self.batch_size)
        with closing(loader.batches(batches)) as loaded, self.runtime.autocast():
            embeddings = torch.cat([self.model(images) for images, _ in loaded])
        if not embeddings.isfinite().all():
            raise Diverged("the embeddings are not finite")
        return embeddings, torch.from_numpy(loader.split.labels).to(embeddings.device)

    def figures(self) -> dict[str, Any]:
        from seqdraw.tasks import pictures

        embeddings = self._embeddings(self.test)[0] if self._test_embeddings is None else self._test_embeddings
        figures = {"neighbours": pictures.neighbours(self.test, embeddings)}
        if isinstance(self.sampler, ASRSampler) and (history := self.sampler.history):
            figures |= {"sampling": pictures.sampling(history), "reward": pictures.reward(history)}
        return figures
