"""Metric learning with a sampler, on one device."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqdraw.data.batching import BalancedBatches, in_batches
from seqdraw.data.images import ImageData
from seqdraw.data.loaders import Inputs, Loader, augmentation_keys
from seqdraw.errors import Diverged, UserError, check_count
from seqdraw.metrics import retrieval_metrics
from seqdraw.models import Embedder
from seqdraw.samplers import TripletSampler
from seqdraw.streams import derive_seed, stream
from seqdraw.tasks.ingredients import Ingredients
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.selection import enough_to_validate, for_retrieval
from seqdraw.tasks.task import Task, TaskBuilder, off_device


class Retrieval(Task):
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
        steps_per_epoch: int | None = None,
    ) -> None:
        self.model, self.sampler = runtime.place(model), sampler
        self.parts = {"model": self.model, "loss": loss.to(runtime.device), "sampler": sampler}
        self.train, self.validation, self.test = train, validation, test
        self.batch_size, self.ks, self.seed, self.runtime = batch_size, ks, seed, runtime
        self._batches = BalancedBatches(train.split.labels, batch_size, images_per_class, steps_per_epoch)
        self.steps_per_epoch = self._batches.steps
        self._embed, self._loss = runtime.for_training(self.model), runtime.for_training(loss)
        self._test_embeddings: Tensor | None = None
        self.uncapturable = off_device(train)

    def batches(self, epoch: int, start: int) -> Generator[Inputs, None, None]:
        batches = self._batches.epoch(stream(self.seed, "order", epoch))
        keys = augmentation_keys(batches, stream(self.seed, "augmentation", epoch))
        return self.train.inputs(batches[start:], keys[start:])

    def loss(self, batch: Inputs) -> Tensor:
        images, labels = self.train.load(batch)
        if self.augment:
            images = self.augment(images)
        if not self.model.training:
            self.model.train()
        with self.runtime.autocast():
            embeddings = self._embed(images)
        anchors, positives, negatives, valid = self.sampler.draw(embeddings, labels)
        return self._loss(embeddings, labels, (anchors, positives, negatives), valid)

    def after_step(self, steps_done: int, total_steps: int) -> dict[str, Any] | None:
        return self.sampler.after_step(steps_done, total_steps, self._held_out)

    def _held_out(self) -> tuple[Tensor, Tensor]:
        assert self.validation is not None, "the sampler did not set needs_validation"
        return self._embeddings(self.validation)

    def evaluate(self) -> dict[str, float]:
        self._test_embeddings, labels = self._embeddings(self.test)
        metrics = retrieval_metrics(self._test_embeddings, labels, self.ks)
        if self.validation is not None:
            held_out = retrieval_metrics(*self._held_out(), ks=[1])
            metrics |= {f"val_{name}": value for name, value in held_out.items()}
        return metrics | self.sampler.summary()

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

        if self.test.holds_features:
            return self.sampler.figures()
        embeddings = self._embeddings(self.test)[0] if self._test_embeddings is None else self._test_embeddings
        return {"neighbours": pictures.neighbours(self.test, embeddings)} | self.sampler.figures()


@dataclass(frozen=True)
class RetrievalBuilder(TaskBuilder):
    dimensions: int
    images_per_class: int
    freeze_batch_norm: bool
    recall_ks: list[int]
    steps_per_epoch: int | None = None

    def check(self, given: Ingredients) -> None:
        loss = f"loss={given.names['loss']}"
        if given.devices > 1:
            raise UserError(
                f"Retrieval trains on one device, as in its paper, not on {given.devices}. Start one process per run."
            )
        if given.sampler is None:
            raise UserError(f"{loss} needs a sampler. Use sampler=semihard or sampler=asr_ppo.")
        if given.noise_rate:
            raise UserError(f"Label noise is for classification, and {loss} is not. Use noise=none.")
        if given.batch_transform:
            raise UserError(f"augment={given.names['augment']} mixes labels, which {loss} needs whole. Drop it.")
        check_count("task.dimensions", self.dimensions, 2, 65_536)
        check_count("task.images_per_class", self.images_per_class, 2)
        check_count("trainer.batch_size", given.batch_size, 2 * self.images_per_class)
        if not isinstance(self.recall_ks, list):
            raise UserError("task.recall_ks is not a list. Write it as task.recall_ks=[1,2,4,8].")
        for k in self.recall_ks:
            check_count("task.recall_ks entry", k)
        if given.sampler().needs_validation and not given.subset.val_fraction:
            raise UserError(f"sampler={given.names['sampler']} needs validation images. Use dataset.val_fraction=0.15.")

    def count_steps(self, given: Ingredients, data: ImageData) -> int:
        labels = for_retrieval(given, data).train.labels
        return BalancedBatches(labels, given.batch_size, self.images_per_class, self.steps_per_epoch).steps

    def build(self, given: Ingredients, data: ImageData, runtime: Runtime) -> Retrieval:
        assert given.sampler is not None
        train, validation, test, classes = for_retrieval(given, data)
        sampler = given.sampler(seed=derive_seed(given.seed, "policy"))
        if sampler.needs_validation:
            enough_to_validate(validation)
        # Batch norm that starts from scratch has no statistics worth keeping.
        task = Retrieval(
            Embedder(given.model(self.dimensions, train), self.freeze_batch_norm and given.pretrained),
            given.loss(num_classes=classes),
            sampler,
            given.loader(train),
            given.loader(validation, keep_decoded=True) if validation else None,
            given.loader(test),
            given.batch_size,
            self.images_per_class,
            self.recall_ks,
            given.seed,
            runtime,
            self.steps_per_epoch,
        )
        task.outputs = (self.dimensions, "embedding")
        return task
