"""What the engine needs of a task."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

from torch import GradScaler, Tensor, nn

from seqdraw.algorithms import Algorithm, Learner
from seqdraw.config.instantiate import instantiate
from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData
from seqdraw.data.splits import Splits, as_given
from seqdraw.errors import UserError
from seqdraw.tasks.networks import build_model
from seqdraw.tasks.plugins import build_loss
from seqdraw.tasks.runtime import Runtime

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Task:
    """What `task._target_` names. Its constructor gets the group's other keys, and `config` if it names it.

    The constructor runs before any data is read, so it is the place to refuse a config. `setup` comes later.
    """

    # Everything with state, by its key in the checkpoint. "model" is the network.
    parts: dict[str, nn.Module]
    steps_per_epoch: int
    # How many images train. `assemble` counts them.
    num_samples: int | None = None
    # Whether to record an epoch 0.
    evaluates_untrained: bool = False
    # Why `loss` cannot be replayed as a CUDA graph, or None if it can.
    uncapturable: str | None = "the task does not say that it can be captured"
    # How many outputs the network has, and whether they are "logits" of the first classes or an "embedding".
    outputs: tuple[int, str] | None = None
    # Why it cannot train on several devices, or None if it can.
    one_device_only: str | None = None
    # If this is a tensor, the trainer keeps the share of the run that is done in it.
    progress: Tensor | None = None
    # The trainer sets this while `evaluate` serves only the curves, so that a costly score may come from a sample.
    may_estimate: bool = False
    # The trainer puts its gradient scaler here, for backward passes other than its own.
    gradient_scaler: GradScaler | None = None
    # Whether it has `use`.
    takes_algorithms: bool = False

    def check_devices(self, config: Config, devices: int) -> None:
        if devices > 1 and self.one_device_only:
            raise UserError(f"{self.one_device_only}, not on {devices}. Start one process per run.")
        if config.trainer.batch_size < devices:
            raise UserError(f"trainer.batch_size is shared by {devices} devices. Use {devices} or more.")
        passes, most = config.trainer.grad_accum_steps, max(1, config.trainer.batch_size // (2 * devices))
        if passes > 1 and type(self).passes is Task.passes:
            raise UserError(
                f"trainer.grad_accum_steps would change what the loss sees: task={config.task['name']} needs its "
                "whole batch at once. Drop it, or lower trainer.batch_size."
            )
        if passes > most:
            raise UserError(f"trainer.grad_accum_steps={passes} leaves a pass under two images. Use {most} or less.")

    def split(self, data: ImageData) -> Splits:
        return as_given(data)

    def check_new_run(self, splits: Splits) -> None:
        """Refuses a split that is not worth training on. A stored run is not asked, so that it still opens."""

    def count_outputs(self, splits: Splits) -> int:
        return splits.classes

    def count_steps(self, splits: Splits) -> int:
        """Of one epoch. A dry run asks this without `setup`."""
        if not hasattr(self, "steps_per_epoch"):
            raise UserError(f"{type(self).__name__} does not say how many steps it has before setup. Add count_steps.")
        return self.steps_per_epoch

    def count_scored(self, splits: Splits) -> int:
        """The images that one `evaluate` passes through the network, for a dry run's hours."""
        return sum(len(part) for name, part in splits.parts.items() if name != "train")

    def count_between_steps(self, splits: Splits, steps: int) -> int:
        """Likewise those of `after_step`, over a run's first `steps` steps."""
        return 0

    def assemble(self, config: Config, splits: Splits, runtime: Runtime) -> "Task":
        """Builds the network and the loss, and returns the task that is ready to train."""
        outputs, self.num_samples = self.count_outputs(splits), len(splits.train)
        model = build_model(config, outputs, splits.train)
        self.setup(splits, model, build_loss(config, splits.train.labels, splits.classes, outputs), runtime)
        return self

    def setup(self, splits: Splits, model: nn.Module, loss: nn.Module, runtime: Runtime) -> None:
        """Makes the loaders, and sets `parts` and `steps_per_epoch`."""
        raise NotImplementedError

    def use(self, algorithm: Algorithm, learner: Learner) -> None:
        """From now on `loss` is the algorithm's. `learner` has this task's own network and loss."""
        raise NotImplementedError

    def batches(self, epoch: int, start: int) -> Generator[Any, None, None]:
        """An epoch's batches from step `start` on: the same ones, however often it is asked."""
        raise NotImplementedError

    def loss(self, batch: Any) -> Tensor | dict[str, Tensor]:
        """The forward pass. Of a dict, "loss" is minimised and the rest is logged. Must not wait for the device."""
        raise NotImplementedError

    def passes(self, batch: Any) -> Iterator[tuple[Any, Tensor]]:
        """Yields `trainer.grad_accum_steps` parts of the batch for `loss`, each with its share of the batch's loss."""
        raise NotImplementedError

    def evaluate(self) -> dict[str, float]:
        """Test metrics, and validation ones named `val_...`. Changes no state."""
        raise NotImplementedError

    def after_step(self, steps_done: int, total_steps: int) -> dict[str, Any] | None:
        """Work between steps. Returns values to track, if any. A number's mean over the epoch is stored too."""
        return None

    def after_epoch(self, epoch: int) -> dict[str, float]:
        """Work before the epoch is scored. Returns numbers to store, each as `train_NAME`."""
        return {}

    def figures(self) -> "dict[str, Figure]":
        """Plots of the finished run, by file name."""
        return {}

    def files(self, class_names: list[str]) -> dict[str, bytes]:
        """What else the finished run's folder holds, by file name. Every rank is asked."""
        return {}

    def close(self) -> None:
        """Stops any workers."""


def make_task(config: Config) -> Task:
    """Returns the task that `task._target_` names, before its `setup`."""
    task = instantiate("task", config.task, config=config)
    if not isinstance(task, Task):
        raise UserError(f"{config.task['_target_']} is no task. Make it a subclass of seqdraw.tasks.task.Task.")
    return task
