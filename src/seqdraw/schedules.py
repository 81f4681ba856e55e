"""Learning-rate schedules, stepped after every batch. Each stretches `length` epochs over the whole run."""

import math
from collections.abc import Sequence

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from seqdraw.errors import UserError, check_number


def stepped(
    optimizer: Optimizer, total_steps: int, length: float, warmup: float, milestones: Sequence[float], factor: float
) -> LambdaLR:
    """A linear warm-up, and the rate times `factor` at each milestone."""
    warmup_steps = _warmup_steps(total_steps, length, warmup)
    check_number("factor", factor, above=True)
    if not isinstance(milestones, list | tuple):
        raise UserError(f"milestones={milestones} is not a list. Write it as [60,120].")
    for milestone in milestones:
        check_number("milestones entry", milestone)

    def multiplier(step: int) -> float:
        passed = sum(step * length >= milestone * total_steps for milestone in milestones)
        return factor**passed * _warmed(step, warmup_steps)

    return LambdaLR(optimizer, multiplier)


def cosine(optimizer: Optimizer, total_steps: int, length: float, warmup: float, floor: float = 0.0) -> LambdaLR:
    """A linear warm-up, then half a cosine down to `floor` times the rate (Loshchilov and Hutter, 2017)."""
    warmup_steps = _warmup_steps(total_steps, length, warmup)
    check_number("floor", floor, 0, 1)

    def multiplier(step: int) -> float:
        progress = max(0.0, step - warmup_steps) / max(1.0, total_steps - warmup_steps)
        return (floor + (1 - floor) * (1 + math.cos(math.pi * progress)) / 2) * _warmed(step, warmup_steps)

    return LambdaLR(optimizer, multiplier)


def _warmup_steps(total_steps: int, length: float, warmup: float) -> float:
    check_number("length", length, above=True)
    check_number("warmup", warmup, 0, length)
    return warmup * total_steps / length


def _warmed(step: int, warmup_steps: float) -> float:
    return min(1.0, (step + 1) / warmup_steps) if warmup_steps else 1.0
