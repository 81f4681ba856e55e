"""What every top-k loss shares with `nn.CrossEntropyLoss`: shapes, dtypes, ignored targets, reduction."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqdraw.errors import UserError, check_choice, check_count, check_number

REDUCTIONS = ("mean", "sum", "none")


class TopKLoss(nn.Module):
    """Subclasses write `per_sample`. Half-precision logits are computed on, and returned, in fp32.

    Args:
        temperature: Divides the logits.
        q: Above 0, a sample's loss L becomes (1 - exp(-q L)) / q, which is bounded, so that a wrong label
            stops pulling (Zhang and Sabuncu, 2018).
    """

    def __init__(
        self, k: int = 5, *, reduction: str = "mean", ignore_index: int = -100, temperature: float = 1.0, q: float = 0.0
    ) -> None:
        super().__init__()
        check_count("k", k)
        check_choice("reduction", reduction, REDUCTIONS)
        check_number("temperature", temperature, above=True)
        check_number("q", q)
        self.k = int(k)
        self.reduction = reduction
        self.ignore_index = ignore_index
        # Private, because a subclass may apply a `temperature` or a `q` of its own.
        self._temperature, self._q = float(temperature), float(q)

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        """The loss of each row, from fp32 or fp64 logits (batch, classes) and valid targets (batch,)."""
        raise NotImplementedError

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        rows, labels = _as_rows(logits, target)
        classes = rows.shape[1]
        if self.k > classes:
            raise UserError(f"k={self.k} needs at least {self.k} classes; the logits have {classes}. Lower k.")
        kept = self._kept(labels, classes)
        with _without_autocast(rows.device):
            if len(rows) == 0:
                losses = rows.sum(1)
            elif kept is None:
                losses = self._tempered(rows, labels)
            else:
                losses = self._tempered(rows.where(kept[:, None], 0.0), labels * kept).where(kept, 0.0)
        if self.reduction == "none":
            return losses.reshape(target.shape)
        if self.reduction == "sum":
            return losses.sum()
        return losses.mean() if kept is None else losses.sum() / kept.sum()

    def _tempered(self, logits: Tensor, target: Tensor) -> Tensor:
        losses = self.per_sample(logits if self._temperature == 1 else logits / self._temperature, target)
        return torch.expm1(-self._q * losses) / -self._q if self._q else losses

    def _kept(self, labels: Tensor, classes: int) -> Tensor | None:
        """Which rows count, or None if all are known to. Refuses a target out of range."""
        readable = labels.device.type == "cpu" and not torch.compiler.is_compiling()
        if readable and len(labels) and not 0 <= self.ignore_index < classes:
            lowest, highest = labels.aminmax()
            if int(lowest) >= 0 and int(highest) < classes:
                return None
        kept = labels != self.ignore_index
        stray = kept & ((labels < 0) | (labels >= classes))
        if not readable:
            # Reading the flag would stall a GPU, so the device raises, as it does for cross-entropy.
            torch._assert_async(~stray.any(), "A target is out of range.")
        elif stray.any():
            raise IndexError(
                f"Target {int(labels[stray][0])} is out of range. "
                f"Use 0 to {classes - 1}, or ignore_index ({self.ignore_index})."
            )
        return kept

    def extra_repr(self) -> str:
        settings = {name: value for name, value in vars(self).items() if name[0] != "_"}
        settings |= {"temperature": self._temperature} if self._temperature != 1 else {}
        settings |= {"q": self._q} if self._q else {}
        return ", ".join(f"{name}={value!r}" for name, value in settings.items() if name != "training")


class CrossEntropyLoss(TopKLoss):
    """Cross-entropy. `k` does not change it; a training run reports the top-k accuracy for it."""

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(logits, target, reduction="none")


def checked_p_k(p_k: Sequence[float], k: int) -> tuple[float, ...]:
    """A distribution over 1..k, with `p_k[0]` for k = 1."""
    if isinstance(p_k, str) or not hasattr(p_k, "__len__") or len(p_k) != k:
        raise UserError(f"p_k={p_k!r} needs one weight for each of 1 to k={k}. Change p_k or k.")
    weights = p_k.tolist() if hasattr(p_k, "tolist") else list(p_k)
    for weight in weights:
        check_number("p_k entry", weight, 0, 1)
    if not math.isclose(sum(weights), 1, abs_tol=1e-4):
        raise UserError(f"p_k={weights} sums to {sum(weights):g}. Make it sum to 1.")
    return tuple(weight / sum(weights) for weight in weights)


def _as_rows(logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    if not logits.is_floating_point() or logits.ndim == 0:
        raise UserError(f"Got {logits.dtype} logits of shape {tuple(logits.shape)}. Pass (batch, classes) floats.")
    if target.is_floating_point() or target.dtype == torch.bool:
        raise UserError(f"Got {target.dtype} targets. Pass class indices as integers, not probabilities.")
    if logits.ndim > 2:
        logits = logits.movedim(1, -1)
    if target.shape != logits.shape[:-1]:
        raise UserError(
            f"Got targets of shape {tuple(target.shape)}. "
            f"Pass one class index per sample: shape {tuple(logits.shape[:-1])}."
        )
    if logits.ndim != 2:
        logits, target = logits.reshape(-1, logits.shape[-1]), target.reshape(-1)
    return logits if logits.dtype == torch.float64 else logits.float(), target.long()


def _without_autocast(device: torch.device) -> AbstractContextManager[object]:
    if device.type != "meta" and torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()
