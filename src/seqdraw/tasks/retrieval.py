"""Metric learning, on one device."""

import inspect
from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqdraw.config.checks import may_validate, refuse_what_needs_validation
from seqdraw.config.instantiate import instantiate, target_of
from seqdraw.config.schema import Config
from seqdraw.data.batching import BalancedBatches, BatchesWithReplacement
from seqdraw.data.images import ImageData
from seqdraw.data.loaders import Inputs, Loader, augmentation_keys
from seqdraw.data.splits import Splits, for_retrieval
from seqdraw.errors import Diverged, UserError, check_count
from seqdraw.metrics import gallery_metrics, retrieval_metrics
from seqdraw.models import Embedder
from seqdraw.samplers import TripletSampler
from seqdraw.streams import derive_seed, stream
from seqdraw.tasks import plugins
from seqdraw.tasks.label_noise import refuse_without_superclasses
from seqdraw.tasks.loading import make_input_augmentation, make_loader, make_scoring_loader, off_device
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task


class Retrieval(Task):
    """Gradients see only the training images, and the sampler's policy only the validation ones."""

    capturable = True
    evaluates_untrained = True
    one_device_only = "Retrieval trains on one device, as in its paper"
    averages_draws = False

    def __init__(
        self,
        config: Config,
        dimensions: int,
        images_per_class: int,
        freeze_batch_norm: bool,
        recall_ks: list[int],
        steps_per_epoch: int | None = None,
        train_batch_norm_affine: bool = False,
        with_replacement: bool = False,
    ) -> None:
        check_count("dimensions", dimensions, 2, 65_536)
        check_count("images_per_class", images_per_class, 2)
        check_count("trainer.batch_size", config.trainer.batch_size, 2 * images_per_class)
        if steps_per_epoch is not None:
            check_count("steps_per_epoch", steps_per_epoch, maximum=1_000_000)
        if not isinstance(recall_ks, list):
            raise UserError("task.recall_ks is not a list. Write it as task.recall_ks=[1,2,4,8].")
        for k in recall_ks:
            check_count("recall_ks entry", k)
        self.config, self.dimensions, self.images_per_class, self.ks = config, dimensions, images_per_class, recall_ks
        self._steps = steps_per_epoch
        self._batching = BatchesWithReplacement if with_replacement else BalancedBatches
        # Batch norm that starts from scratch has no statistics worth keeping.
        self.freezes_batch_norm = freeze_batch_norm and bool(config.model.get("weights")) and not config.model["frozen"]
        self.trains_batch_norm_affine = train_batch_norm_affine
        self.metrics = plugins.build_metrics(config)
        self.sampler: TripletSampler | None = None
        if config.sampler:
            options, self.averages_draws = plugins.sampler_options(config)
            self.sampler = instantiate("sampler", options, seed=derive_seed(config.seed, "policy"))
        self._check()

    def _check(self) -> None:
        config, loss = self.config, f"loss={self.config.loss.get('name')}"
        triplets = [one for name, one in plugins.forward_parameters(config).items() if name not in plugins.OFFERED][3:]
        if self.sampler is None and triplets and triplets[0].default is inspect.Parameter.empty:
            raise UserError(f"{loss} needs a sampler. Use sampler=semihard or sampler=asr_ppo.")
        if self.sampler is not None and not triplets and len(plugins.forward_parameters(config)) >= 3:
            raise UserError(f"{loss} takes no triplets. Use sampler=none.")
        if self.averages_draws:
            self._check_averaging(loss)
        refuse_without_superclasses(config)
        if config.dataset.imbalance != 1:
            raise UserError(f"dataset.imbalance is for classification, and {loss} draws classes evenly. Drop it.")
        if config.model["head_calibrated"]:
            raise UserError(f"model.head_calibrated is for probabilities, and {loss} gives none. Set it to false.")
        if config.augment.batch:
            raise UserError(f"augment={config.augment.name} mixes labels, which {loss} needs whole. Drop it.")
        if not may_validate(config):
            self._check_without_validation()

    def _check_averaging(self, loss: str) -> None:
        if not getattr(target_of("loss", self.config.loss).func, "takes_odds", False):
            raise UserError(
                f"{loss} cannot average over a sampler's draws. "
                "Use sampler.average=false, or loss=triplet, margin or contrastive."
            )
        kind = type(self.sampler)
        draws_by_weights = getattr(kind, "draw", None) is TripletSampler.draw
        if not draws_by_weights and getattr(kind, "odds", TripletSampler.odds) is TripletSampler.odds:
            raise UserError(f"{kind.__name__} draws in its own way, whose odds are unknown. Use sampler.average=false.")

    def _check_without_validation(self) -> None:
        if self.sampler is not None and self.sampler.needs_validation:
            raise UserError(
                f"sampler={self.config.sampler.get('name')} needs validation images. Use dataset.val_fraction=0.15. "
                "If the classes are too small to hold any out of, set dataset.val_whole_classes=true."
            )

    def split(self, data: ImageData) -> Splits:
        splits = for_retrieval(data, self.config.dataset)
        if splits.validation is None:
            self._check_without_validation()
        return splits

    def check_new_run(self, splits: Splits) -> None:
        if splits.validation is None:
            return
        sizes = np.unique(splits.validation.labels, return_counts=True)[1]
        if len(sizes) < 2 or sizes.max() < 2:  # Every network then scores 100, or 0.
            self._check_without_validation()
            refuse_what_needs_validation(self.config)

    def count_outputs(self, splits: Splits) -> int:
        return self.dimensions

    def count_steps(self, splits: Splits) -> int:
        return self._balanced_batches(splits).steps

    def count_between_steps(self, splits: Splits, steps: int) -> int:
        if not isinstance(self.sampler, TripletSampler) or splits.validation is None:
            return 0
        return self.sampler.count_validations(steps) * len(splits.validation)

    def _balanced_batches(self, splits: Splits) -> BalancedBatches:
        return self._batching(splits.train.labels, self.config.trainer.batch_size, self.images_per_class, self._steps)

    def setup(self, splits: Splits, model: nn.Module, loss: nn.Module, runtime: Runtime) -> None:
        config, self.splits, self.runtime = self.config, splits, runtime
        self.model = runtime.place(Embedder(model, self.freezes_batch_norm, self.trains_batch_norm_affine))
        self.parts = {"model": self.model, "loss": loss.to(runtime.device)}
        if self.sampler is not None:
            self.parts["sampler"] = self.sampler
        self._batches = self._balanced_batches(splits)
        self._most_of_a_class = self._batches.most_of_a_class()
        self.outputs, self.steps_per_epoch = (self.dimensions, "embedding"), self._batches.steps
        self.train = make_loader(config, splits.train, runtime)
        self.scored = {"test": make_scoring_loader(config, splits.test, runtime)}
        if splits.validation is not None:
            self.scored["validation"] = make_loader(config, splits.validation, runtime, keep_decoded=True)
        self.augment = make_input_augmentation(config, self.train)
        self._embed, self._loss = runtime.for_training(self.model), runtime.for_training(loss)
        # pytorch-metric-learning's losses take only the triplets that count, where ours take a mask.
        self._takes_mask = "indices_tuple" not in inspect.signature(loss.forward).parameters
        self._asked = plugins.asked_for(loss)
        if "progress" in self._asked:
            self.progress = torch.zeros((), device=runtime.device)
        own = {"task": self, "model": model, "loss": loss, "sampler": self.sampler, "augmentation": self.augment}
        self.uncapturable = off_device(self.train) or plugins.unmarked(own)

    def batches(self, epoch: int, start: int) -> Generator[Inputs, None, None]:
        batches = self._batches.epoch(stream(self.config.seed, "order", epoch))
        keys = augmentation_keys(batches, stream(self.config.seed, "augmentation", epoch))
        return self.train.inputs(batches[start:], keys[start:])

    def loss(self, batch: Inputs) -> Tensor | dict[str, Tensor]:
        if not self.model.training:
            self.model.train()
        images, labels = self.train.load(batch)
        if self.augment is not None:
            images = self.augment(images)
        with self.runtime.autocast():
            embeddings = self._embed(images)
        offered = {"index": batch.indices, "progress": self.progress}
        asked = {name: offered[name] for name in self._asked}
        if self.sampler is None:
            return self._loss(embeddings, labels, **asked)
        if self.averages_draws:
            return self._loss(embeddings, labels, self.sampler.odds(embeddings, labels, self._most_of_a_class), **asked)
        if not self._takes_mask:
            return self._loss(embeddings, labels, self.sampler(embeddings, labels), **asked)
        anchors, positives, negatives, valid = self.sampler.draw(embeddings, labels)
        return self._loss(embeddings, labels, (anchors, positives, negatives), valid, **asked)

    def after_step(self, steps_done: int, total_steps: int) -> dict[str, Any] | None:
        if self.sampler is None:
            return None
        return self.sampler.after_step(steps_done, total_steps, lambda: self._embeddings(self.scored["validation"]))

    def evaluate(self) -> dict[str, float]:
        scores = self._scores("test", self.ks)
        if "validation" in self.scored:
            scores |= {f"val_{name}": value for name, value in self._scores("validation", [1]).items()}
        return scores if self.sampler is None else scores | self.sampler.summary()

    def _scores(self, part: str, ks: list[int]) -> dict[str, float]:
        embeddings, labels = self._embeddings(self.scored[part])
        if part in self.splits.galleries:
            queries, gallery = map(torch.from_numpy, self.splits.galleries[part])
            scores = gallery_metrics(embeddings, labels, queries, gallery, ks)
        else:
            scores = retrieval_metrics(embeddings, labels, ks)
        return scores | {name: float(metric(embeddings, labels)) for name, metric in self.metrics.items()}

    @torch.no_grad()
    def _embeddings(self, loader: Loader) -> tuple[Tensor, Tensor]:
        self.model.eval()
        with closing(loader.in_order(self.config.trainer.batch_size)) as batches, self.runtime.autocast():
            embeddings = torch.cat([self.model(images) for images, _ in batches])
        if not embeddings.isfinite().all():
            raise Diverged("the embeddings are not finite")
        return embeddings, torch.from_numpy(loader.split.labels).to(embeddings.device)

    def figures(self) -> dict[str, Any]:
        from seqdraw.tasks import pictures  # matplotlib is slow to import.

        figures, test = {} if self.sampler is None else self.sampler.figures(), self.scored["test"]
        if not test.holds_features:
            figures["neighbours"] = pictures.neighbours(
                test, self._embeddings(test)[0], self.splits.galleries.get("test")
            )
        return figures

    def close(self) -> None:
        for loader in (self.train, *self.scored.values()):
            loader.close()
