"""Top-k classification, on one device or many."""

import math
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from seqdraw.algorithms import Algorithm, Learner, Samples
from seqdraw.config.instantiate import instantiate
from seqdraw.config.schema import Config
from seqdraw.data.batching import in_batches
from seqdraw.data.images import Array, ImageData, ImageFiles
from seqdraw.data.loaders import Inputs, Loader, augmentation_keys
from seqdraw.data.splits import Splits, for_classification
from seqdraw.errors import UserError
from seqdraw.metrics import top_k_accuracy
from seqdraw.metrics.accuracy import accuracy_by_class_size
from seqdraw.streams import stream
from seqdraw.tasks import class_files, plugins
from seqdraw.tasks.accumulation import in_passes
from seqdraw.tasks.label_noise import refuse_without_superclasses
from seqdraw.tasks.loading import make_input_augmentation, make_loader, make_scoring_loader, off_device
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task

# `wrong_labels_fitted` looks at no more images than this, evenly spaced.
_MOST_WRONG_LABELS = 50_000
# And for a point of its curve at 1,000 to this many, for a standard error of 1.6 points at most.
_WRONG_LABELS_FOR_CURVES = 2000


class Batch(NamedTuple):
    """One rank's part of a batch. Images beyond its own only keep batch norm company."""

    inputs: Inputs
    own: int  # how many of the images count
    weight: float  # makes the mean over the ranks the mean over the batch


class Pass(NamedTuple):
    """A part of a `Batch`, which was augmented as a whole."""

    inputs: Inputs
    own: int
    weight: float
    samples: Samples


class _Objective(nn.Module):
    """Model and loss as one module, so that both are compiled and both have their gradients averaged."""

    def __init__(self, model: nn.Module, loss: nn.Module, runtime: Runtime) -> None:
        super().__init__()
        self.model, self.loss, self.runtime = model, loss, runtime

    def forward(self, images: Tensor, labels: Tensor, **asked: Tensor) -> Tensor | dict[str, Tensor]:
        with self.runtime.autocast():
            logits = self.model(images)
        if len(labels) == 0:
            return 0 * logits.float().sum()
        return self.loss(logits[: len(labels)].float(), labels, **asked)


class Classification(Task):
    capturable = True
    takes_algorithms = True
    algorithm: Algorithm | None = None
    _with_aspect: Loader | None = None

    def __init__(self, config: Config) -> None:
        self.config, self.batch_size = config, config.trainer.batch_size
        self.ks = sorted({1, 5, config.loss.get("k", 1)})
        self.metrics = plugins.build_metrics(config)
        if "index" in plugins.forward_parameters(config):
            self.one_device_only = "A loss that keeps something for each sample trains on one device"
        _check(config)

    def split(self, data: ImageData) -> Splits:
        splits = for_classification(data, self.config.dataset)
        _check_class_count(self.config, splits.classes)
        return splits

    def count_steps(self, splits: Splits) -> int:
        return len(in_batches(np.arange(len(splits.train)), self.batch_size))

    def count_scored(self, splits: Splits) -> int:
        again = len(splits.test) if self.config.dataset.square_test_resize and not self.may_estimate else 0
        return super().count_scored(splits) + again + len(_wrongly_labelled(splits, self.may_estimate))

    def setup(self, splits: Splits, model: nn.Module, loss: nn.Module, runtime: Runtime) -> None:
        config, self.splits, self.runtime = self.config, splits, runtime
        self.model = runtime.place(model)
        self.parts = {"model": self.model, "loss": loss.to(runtime.device)}
        self.outputs, self.steps_per_epoch = (splits.classes, "logits"), self.count_steps(splits)
        self.train = make_loader(config, splits.train, runtime)
        # By the prefix of their metrics' names.
        prefix, scored = ("", splits.test) if len(splits.test) else ("fitted_", splits.train)
        self.evaluations = {prefix: make_scoring_loader(config, scored, runtime)}
        if splits.validation is not None:
            self.evaluations["val_"] = make_scoring_loader(config, splits.validation, runtime)
        if _squashes_test_images(config, splits):
            usual = replace(config, dataset=replace(config.dataset, square_test_resize=False))
            self._with_aspect = make_loader(usual, splits.test, runtime)
        self.augment = make_input_augmentation(config, self.train)
        self.mix = config.augment.batch and instantiate(
            "augment.batch", config.augment.batch, num_classes=splits.classes
        )
        self._objective = runtime.for_training(_Objective(self.model, loss, runtime))
        # On the device, the augmentation is many small kernels, which the compiler can fuse.
        self._load = runtime.compiled(self.train.load) if self.train.is_on_device else self.train.load
        self._usual_size = len(runtime.share(in_batches(np.arange(len(splits.train)), self.batch_size)[0]))
        self._asked = plugins.asked_for(loss)
        if "progress" in self._asked:
            self.progress = torch.zeros((), device=runtime.device)
        compile_kernels = getattr(loss, "compile_kernels", None)
        if compile_kernels:  # Now, outside the timed steps.
            compile_kernels(len(runtime.share(np.arange(self.batch_size))), splits.classes, runtime.device)
        own = {"task": self, "model": model, "loss": loss, "augmentation": self.augment}
        self.uncapturable = (
            "augment.batch draws on the host" if self.mix else off_device(self.train) or plugins.unmarked(own)
        )

    def use(self, algorithm: Algorithm, learner: Learner) -> None:
        self.algorithm, self._learner, self._is_algorithm_idle = algorithm, learner, True

    def batches(self, epoch: int, start: int) -> Generator[Batch, None, None]:
        self._epoch = epoch
        order = stream(self.config.seed, "order", epoch).permutation(len(self.train.split))
        batches = in_batches(order, self.batch_size)
        keys = augmentation_keys(batches, stream(self.config.seed, "augmentation", epoch))
        batches, keys = batches[start:], keys[start:]
        with closing(self.train.inputs([*map(self._own_part, batches)], [*map(self._own_part, keys)])) as loaded:
            for batch, inputs in zip(batches, loaded, strict=True):
                own = len(self.runtime.share(batch))
                yield Batch(inputs, own, own * self.runtime.world_size / len(batch))

    def _own_part(self, items: Array) -> Array:
        own = self.runtime.share(items)
        return own if len(own) > 1 else np.concatenate([own, items[[0, -1]]])[:2]

    def _compiled_if_usual(self, batch: Batch | Pass) -> AbstractContextManager[Any]:
        is_odd_last_batch = isinstance(batch, Batch) and batch.own != self._usual_size
        return self.runtime.uncompiled() if is_odd_last_batch else nullcontext()

    def _samples(self, batch: Batch) -> Samples:
        if not self.model.training:
            self.model.train()
        with self._compiled_if_usual(batch):
            images, targets = self._load(batch.inputs)
        if self.augment is not None:
            images = self.augment(images)
        if self.mix:
            images, targets = self.mix(images, targets)
        return Samples(images, targets, batch.inputs.indices)

    def passes(self, batch: Batch) -> Iterator[tuple[Pass, Tensor]]:
        passes = in_passes(self._samples(batch), self.config.trainer.grad_accum_steps, self.parts["loss"])
        if self.algorithm is not None:
            self.algorithm.before_passes(self._learner, passes)
        inputs = [[None] * len(passes) if one is None else one.tensor_split(len(passes)) for one in batch.inputs]
        for number, ((samples, share), *own_inputs) in enumerate(zip(passes, *inputs, strict=True), 1):
            # The ranks average their gradients once, in the last pass.
            is_local = number < len(passes) and isinstance(self._objective, DistributedDataParallel)
            with self._objective.no_sync() if is_local else nullcontext():  # type: ignore[attr-defined]
                yield Pass(Inputs(*own_inputs), min(batch.own, len(samples.labels)), batch.weight, samples), share

    def loss(self, batch: Batch | Pass) -> Tensor | dict[str, Tensor]:
        samples = batch.samples if isinstance(batch, Pass) else self._samples(batch)
        if self.algorithm is not None:
            self._is_algorithm_idle = False
            return self.algorithm(self._learner, samples, self._epoch)
        offered = {"index": batch.inputs.indices[: batch.own], "progress": self.progress} if self._asked else {}
        with self._compiled_if_usual(batch):
            loss = self._objective(
                samples.images, samples.labels[: batch.own], **{name: offered[name] for name in self._asked}
            )
        if isinstance(loss, dict):
            return {name: term * batch.weight for name, term in loss.items()}
        return loss * batch.weight

    def after_step(self, steps_done: int, total_steps: int) -> dict[str, Any] | None:
        if self.algorithm is not None and self._is_algorithm_idle:
            raise UserError(f"{type(self).__name__}.loss never runs the algorithm. Call super().loss, or drop it.")
        return None

    def after_epoch(self, epoch: int) -> dict[str, float]:
        return {} if self.algorithm is None else self.algorithm.after_epoch(epoch)

    def evaluate(self) -> dict[str, float]:
        scores: dict[str, float] = {}
        for prefix, loader in self.evaluations.items():
            logits, labels = self._logits(loader), torch.from_numpy(loader.split.labels)
            scores |= {f"{prefix}top{k}": top_k_accuracy(logits, labels, k) for k in self.ks}
            scores |= {prefix + name: float(metric(logits, labels)) for name, metric in self.metrics.items()}
            if self.config.dataset.imbalance != 1:
                true_labels = self.splits.true_labels.get("train", self.splits.train.labels)
                counts = torch.from_numpy(np.bincount(true_labels, minlength=self.splits.classes))
                scores |= {prefix + name: top1 for name, top1 in accuracy_by_class_size(logits, labels, counts).items()}
        if self._with_aspect is not None and not self.may_estimate:
            logits, labels = self._logits(self._with_aspect), torch.from_numpy(self.splits.test.labels)
            scores |= {f"aspect_top{k}": top_k_accuracy(logits, labels, k) for k in self.ks}
        wrong = _wrongly_labelled(self.splits, self.may_estimate)
        if len(wrong):
            logits, given = self._logits(self.train, wrong), torch.from_numpy(self.train.split.labels[wrong])
            scores["wrong_labels_fitted"] = top_k_accuracy(logits, given, 1)
        return scores

    @torch.no_grad()
    def _logits(self, loader: Loader, indices: Array | None = None) -> Tensor:
        """Of all ranks, on the CPU, and at the loss's temperature, as predictions are."""
        self.model.eval()
        self.runtime.share_buffers(self.model)
        own = self.runtime.share(np.arange(len(loader.split)) if indices is None else indices)
        size = max(1, self.batch_size // self.runtime.world_size)
        with closing(loader.in_order(size, own)) as batches, self.runtime.autocast():
            logits = [self.model(images) for images, _ in batches]
        joined = torch.cat(logits).float().cpu() if logits else torch.empty(0)
        return self.runtime.gather(joined).div_(self.config.loss.get("temperature", 1))

    def files(self, class_names: list[str]) -> dict[str, bytes]:
        outputs = {prefix: (self._logits(loader), loader.split.labels) for prefix, loader in self.evaluations.items()}
        files, trained = {}, self.splits.train.labels
        if "" in outputs:
            files[class_files.PER_CLASS] = class_files.per_class(*outputs[""], self.ks, class_names, trained)
        if "val_" in outputs:
            files[class_files.VALIDATION_SCORES] = class_files.validation_scores(*outputs["val_"])
            files[class_files.VALIDATION_LISTS] = class_files.validation_lists(*outputs["val_"], trained)
        return files if self.algorithm is None else files | self.algorithm.files()

    def close(self) -> None:
        for loader in filter(None, (self.train, self._with_aspect, *self.evaluations.values())):
            loader.close()


def _squashes_test_images(config: Config, splits: Splits) -> bool:
    """The result is then also scored with the images' aspect ratio kept, which is the usual way."""
    return config.dataset.square_test_resize and isinstance(splits.test.images, ImageFiles) and len(splits.test) > 0


def _wrongly_labelled(splits: Splits, may_estimate: bool) -> Array:
    """The training images that `wrong_labels_fitted` looks at."""
    given = splits.train.labels
    wrong = np.flatnonzero(given != splits.true_labels.get("train", given))
    most = _WRONG_LABELS_FOR_CURVES if may_estimate else _MOST_WRONG_LABELS
    return wrong[:: max(1, math.ceil(len(wrong) / most))]


def _check(config: Config) -> None:
    dataset, loss = config.dataset, f"loss={config.loss.get('name')}"
    if "indices_tuple" in plugins.forward_parameters(config):
        raise UserError(
            f"{loss} is for embeddings. Start its file as configs/loss/supcon.yaml does, or add task=retrieval."
        )
    if config.sampler:
        raise UserError(
            f"sampler={config.sampler.get('name')} picks triplets, which {loss} does not use. "
            "Drop it, or use loss=triplet, margin or contrastive."
        )
    refuse_without_superclasses(config)
    if dataset.val_whole_classes:
        raise UserError("A classifier cannot be validated on unseen classes. Use dataset.val_whole_classes=false.")
    if dataset.unseen_classes:
        raise UserError("A classifier cannot be tested on unseen classes. Drop dataset.unseen_classes.")
    for classes in filter(None, (dataset.num_classes, dataset.max_classes)):
        _check_class_count(config, classes)


def _check_class_count(config: Config, classes: int) -> None:
    k = config.loss.get("k", 1)
    if k >= classes:
        raise UserError(
            f"loss.k={k} needs more than {k} classes; {config.dataset.name} has {classes}. "
            f"Use loss.k={classes - 1} or less."
        )
