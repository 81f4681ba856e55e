"""The interface between the training loop and a task."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Protocol

from torch import Tensor, nn

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Task(Protocol):
    # Everything with state, by its key in the checkpoint. "model" is the network.
    parts: dict[str, nn.Module]
    steps_per_epoch: int
    # Whether to record an epoch 0.
    evaluates_untrained: bool

    def batches(self, epoch: int, start: int) -> Generator[Any, None, None]:
        """An epoch's batches from step `start` on: the same ones, however often it is asked."""

    def loss(self, batch: Any) -> Tensor:
        """Must not wait for the device."""

    def after_step(self, steps_done: int, total_steps: int) -> dict[str, Any] | None:
        """Work between steps. Returns figures to track, if any."""

    def evaluate(self) -> dict[str, float]:
        """Test metrics in percent, and validation ones named `val_...`. Changes no state."""

    def figures(self) -> "dict[str, Figure]":
        """Pictures of the finished run, by file name."""
