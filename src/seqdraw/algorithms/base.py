"""What an algorithm is given, and what it may write."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn

from seqdraw.data.images import Array, Split
from seqdraw.files import csv_bytes

Terms = dict[str, Tensor]


class Samples(NamedTuple):
    """An augmented batch, on the device."""

    images: Tensor
    labels: Tensor  # or rows of probabilities, under mixup
    index: Tensor  # type: ignore[assignment]  # each sample's place in the training set

    def take(self, rows: Tensor) -> "Samples":
        return Samples(*(values.index_select(0, rows) for values in self))


class Learner(nn.Module):
    """A network with its loss. Calling it on samples is the plain step's forward pass."""

    def __init__(
        self,
        model: nn.Module,
        criterion: nn.Module,
        autocast: Callable[[], AbstractContextManager[Any]] = nullcontext,
        progress: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.model, self.criterion, self._autocast, self._progress = model, criterion, autocast, progress
        self._named = set(inspect.signature(criterion.forward).parameters)

    def logits(self, images: Tensor) -> Tensor:
        """In fp32, whatever the run's precision."""
        with self._autocast():
            return self.model(images).float()

    def loss(self, logits: Tensor, samples: Samples) -> Terms:
        """The run's loss under "loss", with any other terms that it logs."""
        offered = {"index": samples.index, "progress": self._progress}
        terms = self.criterion(logits, samples.labels, **{name: offered[name] for name in offered.keys() & self._named})
        return terms if isinstance(terms, dict) else {"loss": terms}

    def forward(self, samples: Samples) -> Terms:
        return self.loss(self.logits(samples.images), samples)


@dataclass(frozen=True)
class Training:
    """The run, as far as an algorithm may know it. It holds no validation or test image."""

    split: Split  # the training images, in the order of `Samples.index`, with their labels after any noise
    true_labels: Array  # before the noise
    class_names: list[str]
    epochs: int
    # Another network like the run's, with other first weights and a loss of its own.
    new_learner: Callable[[], Learner]
    # Apply it to a loss before a backward pass of your own: in fp16 it keeps the gradients from underflowing.
    scale: Callable[[Tensor], Tensor]
    # Whether the run has a noise model, at any rate. Without one, `true_labels` may be as wrong as the labels.
    has_noise_model: bool = True

    def table(self, columns: Mapping[str, Tensor]) -> bytes:
        """A CSV file with a row for each training image: its number, path and labels, and then `columns`."""
        described: dict[str, list[Any]] = {
            "number": self.split.numbers.tolist(),
            "path": self.split.paths() or [""] * len(self.split),
            "label": [self.class_names[label] for label in self.split.labels],
            "label_before_noise": [self.class_names[label] for label in self.true_labels],
        }
        values = [*described.values(), *(column.tolist() for column in columns.values())]
        return csv_bytes([[*described, *columns], *zip(*values, strict=True)])


class Algorithm(nn.Module):
    """What `algorithm._target_` names. Its constructor gets the group's other keys, before any data is read.

    Its parameters train with the network's, and they and its buffers are saved with the run.
    """

    def setup(self, training: Training) -> None:
        """The place to add networks, and buffers with a value for each image."""

    def forward(self, learner: Learner, samples: Samples, epoch: int) -> Tensor | Terms:
        """What to minimise in this step. `learner` has the network that is scored, and epochs count from 1."""
        return learner(samples)

    def before_passes(self, learner: Learner, passes: list[tuple[Samples, Tensor]]) -> None:
        """Write it to allow `trainer.grad_accum_steps`. `forward` then gets each pass, whose loss has that share."""
        raise NotImplementedError

    def after_epoch(self, epoch: int) -> dict[str, float]:
        """Numbers to store with the epoch, each as `train_NAME`."""
        return {}

    def files(self) -> dict[str, bytes]:
        """What else the finished run's folder holds, by file name."""
        return {}
