"""Reads logits and targets in the shapes that `nn.CrossEntropyLoss` takes, and refuses the rest."""

import torch
from torch import Tensor

from seqdraw.errors import UserError
from seqdraw.losses.devices import under_torch_func


def as_rows(logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Logits (rows, classes) in fp32 or fp64, and class indices (rows,) or probabilities (rows, classes)."""
    if not logits.is_floating_point() or logits.ndim == 0:
        raise UserError(f"Got {logits.dtype} logits of shape {tuple(logits.shape)}. Pass (batch, classes) floats.")
    if target.shape != (logits.shape if target.is_floating_point() else sample_shape(logits)):
        raise UserError(_shape_complaint(logits, target))
    if target.dtype == torch.bool:
        raise UserError("Got torch.bool targets. Pass class indices as integers, or probabilities as floats.")
    rows = _classes_last(logits if logits.dtype == torch.float64 else logits.float())
    if target.is_floating_point():
        return rows, _classes_last(target.to(rows.dtype))
    return rows, (target if target.ndim == 1 else target.reshape(-1)).long()


def sample_shape(logits: Tensor) -> tuple[int, ...]:
    """The shape of the logits without the class axis."""
    return (*logits.shape[:1], *logits.shape[2:]) if logits.ndim > 1 else ()


def ignored_rows(labels: Tensor, classes: int, ignore_index: int) -> Tensor | None:
    """Which rows are ignored, or None if it is known that none is. Refuses a label out of range."""
    readable = labels.device.type == "cpu" and not torch.compiler.is_compiling()
    # `vmap` hides the values behind a wrapper.
    values = torch.func.debug_unwrap(labels) if under_torch_func() else labels
    if readable and values.numel() and not 0 <= ignore_index < classes:
        lowest, highest = values.aminmax()
        if int(lowest) >= 0 and int(highest) < classes:
            return None
    ignored = labels == ignore_index
    allowed = (values.clamp(0, classes - 1) == values) | (ignored if values is labels else values == ignore_index)
    if not readable:
        # Reading the flag would stall a GPU, so the device raises, as it does for cross-entropy.
        torch._assert_async(allowed.all(), "A target is out of range.")
    elif not allowed.all():
        raise IndexError(
            f"Target {int(values[~allowed][0])} is out of range. "
            f"Use 0 to {classes - 1}, or ignore_index ({ignore_index})."
        )
    return ignored


def _classes_last(tensor: Tensor) -> Tensor:
    if tensor.ndim <= 2:
        return tensor if tensor.ndim == 2 else tensor[None]
    return tensor.movedim(1, -1).flatten(0, -2)


def _shape_complaint(logits: Tensor, target: Tensor) -> str:
    got = f"Got logits of shape {tuple(logits.shape)} and {target.dtype} targets of shape {tuple(target.shape)}."
    if logits.ndim > 2 and target.shape == logits.shape[:-1] and not target.is_floating_point():
        return f"{got} The classes belong on axis 1. Move the class axis: logits.movedim(-1, 1)."
    return (
        f"{got} Pass integer class indices of shape {sample_shape(logits)}, "
        f"or float probabilities of shape {tuple(logits.shape)}."
    )
