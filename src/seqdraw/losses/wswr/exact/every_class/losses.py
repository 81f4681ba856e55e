"""Every class's loss as a differentiable function, and the custom operators behind it."""

from typing import Any

import torch
from torch import Tensor

from seqdraw.losses.wswr.backends import Backends, probe_batch
from seqdraw.losses.wswr.exact.every_class import portable
from seqdraw.losses.wswr.gradient import NotDifferentiable, define_row_operator, refuse_forward_mode


def _probe_gradient(device: torch.device, k: int, classes: int) -> tuple[Any, ...]:
    logits, _ = probe_batch(device, classes)
    return logits, logits.softmax(1).flip(0) / portable.losses_and_integrals(logits, k)[1], k


_KERNELS = {"numba": f"{__package__}.cpu"}
_FORWARD = Backends(portable.losses_and_integrals, _KERNELS, lambda device, k, n: (probe_batch(device, n)[0], k))
_BACKWARD = Backends(portable.gradient_of_sum, _KERNELS, _probe_gradient)


def class_losses(logits: Tensor, k: int, backend: str) -> Tensor:
    """-log J with each class as the label, (batch, classes)."""
    if k == 1:
        return -logits.log_softmax(1)
    refuse_forward_mode()
    # The kernels are fp32, and there is none for Triton.
    chosen = backend if logits.dtype == torch.float32 and backend != "triton" else "torch"
    return _ClassLosses.apply(logits, k, chosen)[0]


class _ClassLosses(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(logits: Tensor, k: int, backend: str) -> tuple[Tensor, Tensor]:
        return torch.ops.seqdraw.class_losses(logits.detach(), k, backend)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, int, str], output: tuple[Tensor, Tensor]) -> None:
        logits, ctx.k, ctx.backend = inputs
        ctx.mark_non_differentiable(output[1])
        ctx.save_for_backward(logits, output[1])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
        logits, integrals = ctx.saved_tensors
        marks = upstream.detach() / integrals
        (gradient,) = torch.ops.seqdraw.class_losses_backward(logits.detach(), marks, ctx.k, ctx.backend)
        return NotDifferentiable.apply(gradient, logits, upstream) if torch.is_grad_enabled() else gradient, None, None


define_row_operator(
    "class_losses(Tensor logits, int k, str backend) -> (Tensor, Tensor)",
    lambda logits, k, backend: _FORWARD.get(backend, logits, k)(logits.contiguous(), k),
    lambda logits, *_: (logits.new_empty(logits.shape), logits.new_empty(logits.shape)),
)
define_row_operator(
    "class_losses_backward(Tensor logits, Tensor marks, int k, str backend) -> Tensor[]",
    lambda logits, marks, k, backend: _BACKWARD.get(backend, logits, k)(logits.contiguous(), marks.contiguous(), k),
    lambda logits, *_: (logits.new_empty(logits.shape),),
)
