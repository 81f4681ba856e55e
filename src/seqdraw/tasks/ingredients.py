"""What a `TaskBuilder` is handed. Only tasks that were written for version 0.1 use this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn

from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData, Split
from seqdraw.data.loaders import Loader
from seqdraw.tasks.label_noise import with_noise
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task, TaskBuilder


@dataclass(frozen=True)
class Subset:
    """The `dataset` keys of the same names."""

    fraction: float
    max_classes: int | None
    val_fraction: float
    val_whole_classes: bool
    split_seed: int


@dataclass(frozen=True)
class Ingredients:
    """A builder takes keywords, such as `num_classes`, and passes on those that its class asks for."""

    seed: int
    batch_size: int
    devices: int
    names: dict[str, str]  # of each group's option, for messages
    num_classes: int | None  # as far as is known before the data is read
    has_superclasses: bool
    subset: Subset
    noise_kind: str
    noise_rate: float
    k: int  # the loss's, or 1
    pretrained: bool
    loss: Callable[..., nn.Module]
    sampler: Callable[..., Any] | None
    batch_transform: Callable[..., Any] | None
    model: Callable[[int, Split], nn.Module]  # from its number of outputs and the training images
    loader: Callable[..., Loader]
    config: Config


class ShippedBuilder(TaskBuilder):
    """One of our tasks as a builder, for users' subclasses."""

    def task(self, config: Config) -> Task:
        raise NotImplementedError

    def check(self, given: Ingredients) -> None:
        self.task(given.config)

    def count_steps(self, given: Ingredients, data: ImageData) -> int:
        task = self.task(given.config)
        return task.count_steps(task.split(data))

    def build(self, given: Ingredients, data: ImageData, runtime: Runtime) -> Task:
        task = self.task(given.config)
        splits = with_noise(given.config, data, task.split(data)).with_images(data.images)
        model = given.model(task.count_outputs(splits), splits.train)
        task.setup(splits, model, given.loss(num_classes=splits.classes), runtime)
        task.uncapturable = "a task builder may have changed its step"
        return task
