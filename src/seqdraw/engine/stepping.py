"""One training step, and the running loss. Nothing in a step waits for the device."""

import math
from typing import Any

import torch
from torch import Tensor

from seqdraw.engine.graph import FixedStep, Graph
from seqdraw.engine.optimization import Optimization
from seqdraw.errors import Diverged
from seqdraw.streams import derive_seed
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task

# In fp16, this many overflows in a row are a lasting NaN.
LASTING_OVERFLOWS = 10


class Stepper:
    def __init__(
        self, task: Task, optimization: Optimization, runtime: Runtime, seed: int, graph: Graph | None = None
    ) -> None:
        self.task, self.optimization, self.runtime, self.seed = task, optimization, runtime, seed
        self.done = 0
        # The epoch's summed loss, its overflowed steps, and the overflows in a row. They stay on the device.
        self.loss_sum, self.overflows, self._in_a_row = torch.zeros(3, device=runtime.device).unbind()
        self._statistics = [buffer for buffer in task.parts["model"].buffers() if buffer.dtype == torch.float32]
        self.fixed = None if task.uncapturable else FixedStep(self._on_device, optimization.fixed_options, graph)

    def take(self, batch: Any) -> None:
        self._seed()
        if self.runtime.compile:
            torch.compiler.cudagraph_mark_step_begin()
        self.optimization.set_rates()
        (self.fixed or self._on_device)(batch)
        self.optimization.advance()
        self.done += 1

    def _seed(self) -> None:
        """Losses, samplers and dropout draw from the default generator, so it needs no saving."""
        seed, device = (derive_seed(self.seed, "step", self.done, self.runtime.rank), self.runtime.device)
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)

    def _on_device(self, batch: Any) -> None:
        """What a graph captures. Only tensors may change from call to call, and only in place."""
        if self.runtime.precision != "fp16":
            loss = self.task.loss(batch)
            self.optimization.descend(loss)
            self.loss_sum.add_(loss.detach())
            return
        before = _joined(self._statistics)
        loss = self.task.loss(batch)
        self.optimization.descend(loss)
        # The scaler skips a step that overflowed, but batch norm has already taken it in.
        overflowed = ~loss.detach().isfinite()
        self.loss_sum.add_(loss.detach().masked_fill(overflowed, 0))
        self.overflows.add_(overflowed)
        self._in_a_row.add_(1).mul_(overflowed)
        if self._statistics:
            after = _joined(self._statistics)
            kept = after.where(after.isfinite().all(), before).split([buffer.numel() for buffer in self._statistics])
            torch._foreach_copy_(self._statistics, [*map(Tensor.view_as, kept, self._statistics)])

    def checked_totals(self) -> tuple[float, float]:
        """The epoch's summed loss and its overflows so far, averaged over the ranks. Raises if training diverged."""
        tensors = [value for value in self.task.parts["model"].state_dict().values() if value.is_floating_point()]
        nan_if_broken = 0 * torch.nn.utils.get_total_norm(tensors, math.inf)
        lasting = self._in_a_row >= min(LASTING_OVERFLOWS, max(self.done, 2))
        totals = torch.stack([self.loss_sum + nan_if_broken, self.overflows, lasting.float()])
        loss_sum, overflows, any_lasting = (self.runtime.sum_over_ranks(totals) / self.runtime.world_size).tolist()
        if not math.isfinite(loss_sum) or any_lasting:
            raise Diverged(f"the loss or the weights are not finite by step {self.done}")
        return loss_sum, overflows


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors]) if tensors else torch.empty(0)
