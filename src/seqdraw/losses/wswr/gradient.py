"""Hands autograd a gradient that was computed together with its value."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, values: Tensor, gradients: Tensor) -> Tensor:
        ctx.save_for_backward(gradients)
        return values.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return upstream[:, None] * ctx.saved_tensors[0], None, None


def with_gradient(logits: Tensor, values: Tensor, gradients: Tensor) -> Tensor:
    """`values` (batch,), whose derivatives by the rows of `logits` are the rows of `gradients`."""
    return _KnownGradient.apply(logits, values, gradients)
