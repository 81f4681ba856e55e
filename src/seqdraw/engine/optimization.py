"""The optimiser, its schedule and the gradient scaler, as one thing with state."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from seqdraw.engine.schema import ScheduleConfig
from seqdraw.tasks.runtime import Runtime


def rate_factor(schedule: ScheduleConfig, step: int, total_steps: int) -> float:
    """For the step counted from 0. The schedule's `length` is stretched over the whole run."""
    warmup_steps = schedule.warmup * total_steps / schedule.length
    passed = sum(step * schedule.length >= milestone * total_steps for milestone in schedule.milestones)
    return schedule.factor**passed * (min(1.0, (step + 1) / warmup_steps) if warmup_steps else 1.0)


class Optimization:
    def __init__(
        self, parts: dict[str, nn.Module], make: Callable[..., torch.optim.Optimizer], runtime: Runtime
    ) -> None:
        """A part with a `learning_rate` of its own, like the margin loss, trains at it without decay."""
        groups = []
        for part in parts.values():
            if parameters := [parameter for parameter in part.parameters() if parameter.requires_grad]:
                own = {"lr": part.learning_rate, "weight_decay": 0.0} if hasattr(part, "learning_rate") else {}
                groups.append({"params": parameters, **own})
        self.optimizer = make(groups)
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        self._base_rates = [group["lr"] for group in self.optimizer.param_groups]
        for group in self.optimizer.param_groups:
            # Fused SGD leaves its buffers unset if the scaler skips the very first step.
            if isinstance(self.optimizer, torch.optim.SGD) and group["momentum"]:
                for parameter in group["params"]:
                    self.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)

    def rate(self, factor: float) -> float:
        return self._base_rates[0] * factor

    def step(self, loss: Tensor, factor: float) -> None:
        for group, base_rate in zip(self.optimizer.param_groups, self._base_rates, strict=True):
            group["lr"] = base_rate * factor
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict(), "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # The groups' options belong to this device and this torch; the config has already set them.
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]["state"]})
        if state["scaler"]:  # Empty unless that stretch ran in fp16.
            self.scaler.load_state_dict(state["scaler"])
