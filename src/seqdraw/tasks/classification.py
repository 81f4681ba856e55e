"""Top-k classification, on one device or many."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqdraw.data.batching import in_batches
from seqdraw.data.images import Array, ImageData
from seqdraw.data.loaders import Inputs, Loader, augmentation_keys
from seqdraw.errors import UserError
from seqdraw.metrics import label_ranks
from seqdraw.streams import stream
from seqdraw.tasks.ingredients import Ingredients
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.selection import enough_to_validate, for_classification
from seqdraw.tasks.task import Task, TaskBuilder, off_device


class Share(NamedTuple):
    """A rank's part of a batch. Images beyond its own only keep batch norm company."""

    inputs: Inputs
    own: int  # how many of the images count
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


class Classification(Task):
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
        batch_transform: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None = None,
    ) -> None:
        """`evaluations` maps a prefix of the metrics' names to its images. `batch_size` is over all ranks."""
        self.model = runtime.place(model)
        self.parts = {"model": self.model, "loss": loss.to(runtime.device)}
        self.train, self.evaluations = train, evaluations
        self.batch_size, self.ks, self.seed, self.runtime = batch_size, ks, seed, runtime
        self.steps_per_epoch = len(in_batches(np.arange(len(train.split)), batch_size))
        self._objective = runtime.for_training(_Objective(self.model, loss, runtime))
        self._batch_transform = batch_transform
        self.uncapturable = "augment.batch draws on the host" if batch_transform else off_device(train)

    def batches(self, epoch: int, start: int) -> Generator[Share, None, None]:
        batches = in_batches(stream(self.seed, "order", epoch).permutation(len(self.train.split)), self.batch_size)
        keys = augmentation_keys(batches, stream(self.seed, "augmentation", epoch))[start:]
        batches = batches[start:]
        with closing(self.train.inputs([*map(self._padded, batches)], [*map(self._padded, keys)])) as loaded:
            for batch, inputs in zip(batches, loaded, strict=True):
                own = len(self.runtime.share(batch))
                yield Share(inputs, own, own * self.runtime.world_size / len(batch))

    def _padded(self, items: Array) -> Array:
        own = self.runtime.share(items)
        return own if len(own) > 1 else np.concatenate([own, items[[0, -1]]])[:2]

    def loss(self, batch: Share) -> Tensor:
        if not self.model.training:
            self.model.train()
        images, targets = self.train.load(batch.inputs)
        if self.augment:
            images = self.augment(images)
        if self._batch_transform:
            images, targets = self._batch_transform(images, targets)
        return self._objective(images, targets[: batch.own]) * batch.weight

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


class ClassificationBuilder(TaskBuilder):
    def check(self, given: Ingredients) -> None:
        names = given.names
        if given.sampler:
            raise UserError(
                f"sampler={names['sampler']} picks triplets, which loss={names['loss']} does not use. "
                "Drop it, or use loss=triplet, margin or contrastive."
            )
        if given.noise_rate and given.noise_kind == "superclass" and not given.has_superclasses:
            raise UserError(
                f"{names['dataset']} has no superclasses for noise to stay in. "
                f"Use noise=symmetric noise.rate={given.noise_rate:g}."
            )
        if given.subset.val_whole_classes:
            raise UserError("A classifier cannot be validated on unseen classes. Use dataset.val_whole_classes=false.")
        if counts := [count for count in (given.num_classes, given.subset.max_classes) if count]:
            _check_class_count(given, min(counts))
        if given.batch_size < given.devices:
            raise UserError(f"trainer.batch_size is shared by {given.devices} devices. Use {given.devices} or more.")

    def count_steps(self, given: Ingredients, data: ImageData) -> int:
        return len(in_batches(np.arange(len(for_classification(given, data).train)), given.batch_size))

    def build(self, given: Ingredients, data: ImageData, runtime: Runtime) -> Classification:
        train, validation, test, classes = for_classification(given, data)
        _check_class_count(given, classes)
        evaluations = {"": given.loader(test)}
        if given.subset.val_fraction:
            evaluations["val_"] = given.loader(enough_to_validate(validation))
        loss = given.loss(num_classes=classes).to(runtime.device)
        # Compiles and checks a kernel now, outside the timed steps.
        loss(torch.zeros(2, classes, device=runtime.device), torch.arange(2, device=runtime.device))
        transform = given.batch_transform and given.batch_transform(num_classes=classes)
        model, ks = given.model(classes, train), sorted({1, 5, given.k})
        task = Classification(
            model, loss, given.loader(train), evaluations, given.batch_size, ks, given.seed, runtime, transform
        )
        task.outputs = (classes, "logits")
        return task


def _check_class_count(given: Ingredients, classes: int) -> None:
    if given.k >= classes:
        raise UserError(
            f"loss.k={given.k} needs more than {given.k} classes; {given.names['dataset']} has {classes}. "
            f"Use loss.k={classes - 1} or less."
        )
