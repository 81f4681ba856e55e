"""The interface between the engine and a task."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Protocol

from torch import Tensor, nn

from seqdraw.data.images import ImageData
from seqdraw.data.loaders import Loader
from seqdraw.tasks.ingredients import Ingredients
from seqdraw.tasks.runtime import Runtime

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Task(Protocol):
    # Everything with state, by its key in the checkpoint. "model" is the network.
    parts: dict[str, nn.Module]
    steps_per_epoch: int
    # Whether to record an epoch 0.
    evaluates_untrained: bool = False
    # Why `loss` cannot be replayed as a CUDA graph, or None if it can.
    uncapturable: str | None = "the task does not say that it can be captured"
    # How many outputs the network has, and whether they are "logits" of the first classes or an "embedding".
    outputs: tuple[int, str] | None = None
    # Acts on each training batch, on the device.
    augment: nn.Module | None = None

    def batches(self, epoch: int, start: int) -> Generator[Any, None, None]:
        """An epoch's batches from step `start` on: the same ones, however often it is asked."""

    def loss(self, batch: Any) -> Tensor:
        """Must not wait for the device."""

    def evaluate(self) -> dict[str, float]:
        """Test metrics in percent, and validation ones named `val_...`. Changes no state."""

    def after_step(self, steps_done: int, total_steps: int) -> dict[str, Any] | None:
        """Work between steps. Returns figures to track, if any."""
        return None

    def figures(self) -> "dict[str, Figure]":
        """Pictures of the finished run, by file name."""
        return {}


class TaskBuilder(Protocol):
    """What `task._target_` names. Its arguments are the task's other keys."""

    def build(self, given: Ingredients, data: ImageData, runtime: Runtime) -> Task: ...

    def count_steps(self, given: Ingredients, data: ImageData) -> int:
        """Of one epoch, without building the model."""

    def check(self, given: Ingredients) -> None:
        """Raises UserError for what cannot work, before any data loads."""
        return None


def off_device(train: Loader) -> str | None:
    """For `Task.uncapturable`."""
    return None if train.is_on_device else "the images are files, which do not live on the device"
