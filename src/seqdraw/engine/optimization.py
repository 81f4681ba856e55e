"""The optimiser, its schedule and the gradient scaler, as one thing with state."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from seqdraw.tasks.runtime import Runtime


class Optimization:
    """`descend` is the device's half of a step. `set_rates` and `advance` are the host's, before and after it."""

    def __init__(
        self,
        parts: dict[str, nn.Module],
        make_optimizer: Callable[..., Optimizer],
        make_schedule: Callable[[Optimizer], LRScheduler],
        runtime: Runtime,
    ) -> None:
        """A part with a `learning_rate` of its own, like the margin loss, trains at it without decay."""
        groups = []
        for part in parts.values():
            if parameters := [parameter for parameter in part.parameters() if parameter.requires_grad]:
                own = {"lr": part.learning_rate, "weight_decay": 0.0} if hasattr(part, "learning_rate") else {}
                groups.append({"params": parameters, **own})
        self.optimizer = make_optimizer(groups)
        self.schedule = make_schedule(self.optimizer)
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        self.last_rate = self.optimizer.param_groups[0]["lr"]
        # A fused optimiser reads its rate from a tensor, which a CUDA graph can follow.
        self.is_fused = bool(self.optimizer.defaults.get("fused"))
        dtype = torch.float64 if runtime.device.type == "cpu" else torch.float32
        self._rates = [torch.zeros((), dtype=dtype, device=runtime.device) for _ in groups if self.is_fused]
        for group in self.optimizer.param_groups:
            # Fused SGD leaves its buffers unset if the scaler skips the very first step.
            if isinstance(self.optimizer, torch.optim.SGD) and group["momentum"]:
                for parameter in group["params"]:
                    self.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)

    def set_rates(self) -> None:
        for rate, group in zip(self._rates, self.optimizer.param_groups, strict=False):
            rate.fill_(group["lr"])

    def descend(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()
        with self._as_a_graph_needs():
            self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    @contextmanager
    def _as_a_graph_needs(self) -> Iterator[None]:
        """Only for the step itself: a schedule works on plain numbers, and an idly capturable Adam warns."""
        groups = self.optimizer.param_groups
        before: list[dict[str, Any]] = [
            {key: group[key] for key in ("lr", "capturable") if key in group} for group in groups
        ]
        for rate, group in zip(self._rates, groups, strict=False):
            group["lr"] = rate
            if "capturable" in group and rate.is_cuda:
                group["capturable"] = torch.cuda.is_current_stream_capturing()
        try:
            yield
        finally:
            for group, options in zip(groups, before, strict=True):
                group.update(options)

    def advance(self, steps: int = 1) -> None:
        """A resumed run steps its schedule up to where it was, so that no schedule needs saving."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*`lr_scheduler.step")  # torch cannot see a replayed or restored step.
            for _ in range(steps):
                self.last_rate = self.optimizer.param_groups[0]["lr"]
                self.schedule.step()

    def fixed_options(self) -> list[dict[str, Any]]:
        """What a CUDA graph would freeze, though a schedule may move it: momentum, for one."""
        groups = self.optimizer.param_groups
        return [{key: value for key, value in group.items() if key not in ("params", "lr")} for group in groups]

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict(), "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # The groups' options belong to this device and this torch; the config has already set them.
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]["state"]})
        if state["scaler"]:  # Empty unless it was saved in fp16.
            self.scaler.load_state_dict(state["scaler"])
