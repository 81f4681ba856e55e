"""Joins kernels that compute their own gradient to autograd, `torch.func` and `torch.compile`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from seqdraw.errors import UserError
from seqdraw.losses import devices

FIRST_DERIVATIVE_ONLY = (
    "The WSWR losses have a first derivative only, in reverse mode: their kernels compute it with the value. "
    "For a Hessian, a gradient penalty or forward mode, use SmoothTopKSVMLoss, RelaxedTopKLoss or CrossEntropyLoss."
)

Operator = Callable[..., tuple[Tensor, ...]]


def _value_and_gradient_shapes(logits: Tensor, *others: Any) -> tuple[Tensor, ...]:
    return logits.new_empty(logits.shape[0]), logits.new_empty(logits.shape)


def define_row_operator(
    schema: str, implementation: Operator, shapes: Operator = _value_and_gradient_shapes, *, random: bool = False
) -> None:
    """Register `torch.ops.seqdraw.<name>`, whose tensors all have one independent row for each sample."""
    name, bracket, signature = schema.partition("(")
    qualified = f"seqdraw::{name}"
    torch.library.define(qualified, bracket + signature, tags=[torch.Tag.nondeterministic_seeded] if random else [])
    torch.library.impl(qualified, "default", implementation)
    torch.library.register_fake(qualified, shapes)

    def as_more_rows(info: Any, axes: tuple[int | None, ...], *arguments: Any) -> tuple[Any, Any]:
        def folded(tensor: Tensor, axis: int | None) -> Tensor:
            stacked = tensor.expand(info.batch_size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
            return stacked.flatten(0, 1)

        pairs = zip(arguments, axes, strict=True)
        results = getattr(torch.ops.seqdraw, name)(
            *(folded(value, axis) if isinstance(value, Tensor) else value for value, axis in pairs)
        )
        return tuple(result.unflatten(0, (info.batch_size, -1)) for result in results), (0,) * len(results)

    torch.library.register_vmap(qualified, as_more_rows)


def refuse_forward_mode() -> None:
    if devices.in_forward_mode():
        raise UserError(FIRST_DERIVATIVE_ONLY)


def with_gradient(logits: Tensor, operator: Operator, *arguments: Any) -> Tensor:
    """The values (batch,) from an operator that also returns their derivatives by the rows of `logits`."""
    refuse_forward_mode()
    function = _TransformableKnownGradient if devices.under_torch_func() else _KnownGradient
    return function.apply(logits, *operator(logits.detach(), *arguments))[0]


class _KnownGradient(torch.autograd.Function):
    """The gradients are an output too, so that a second derivative comes back here and is not taken as zero."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, values: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
        outputs = _TransformableKnownGradient.forward(logits, values, gradients)
        _TransformableKnownGradient.setup_context(ctx, None, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, upstream: Tensor | None, by_gradients: Tensor | None) -> tuple[Tensor | None, None, None]:
        # The compiler passes zeros for an unused output, and refuses second derivatives itself.
        if by_gradients is not None and not torch.compiler.is_compiling():
            raise UserError(FIRST_DERIVATIVE_ONLY)
        return None if upstream is None else upstream[:, None] * ctx.saved_tensors[0], None, None


class _TransformableKnownGradient(_KnownGradient):
    """The same in the form that `torch.func` needs, which is slower to call."""

    generate_vmap_rule = True

    @staticmethod
    def forward(logits: Tensor, values: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        return values.clone(), gradients.view_as(gradients)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, Tensor]) -> None:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(output[1])


class NotDifferentiable(torch.autograd.Function):
    """Returns a gradient unchanged, and refuses its derivative by either of the tensors that it came from."""

    generate_vmap_rule = True

    @staticmethod
    def forward(gradient: Tensor, logits: Tensor, upstream: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> None:
        raise UserError(FIRST_DERIVATIVE_ONLY)
