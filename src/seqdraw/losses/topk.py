"""What every top-k loss shares with `nn.CrossEntropyLoss`: targets, class weights, smoothing and reduction."""

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqdraw.errors import UserError, check_choice, check_count, check_number
from seqdraw.losses.targets import as_rows, ignored_rows, sample_shape

REDUCTIONS = ("mean", "sum", "none")
MAX_K = 10_000

ClassWeights = Tensor | Sequence[float] | None


class _Adjustments(NamedTuple):
    temperature: float = 1.0
    q: float = 0.0
    label_smoothing: float = 0.0


class _MovedWeight(NamedTuple):
    source: Tensor
    state: tuple[int, torch.device, torch.dtype]
    copy: Tensor


_LIVE_SETTINGS = (*_Adjustments._fields, "weight")


class TopKLoss(nn.Module):
    """Subclasses write `per_sample`. Half-precision logits are computed on, and returned, in fp32.

    A target is a class index, or a probability for each class: the loss is then the expected one.

    Args:
        temperature: Divides the logits.
        q: Above 0, the loss L for a label becomes (1 - exp(-q L)) / q, which is bounded, so that a wrong
            label stops pulling (Zhang and Sabuncu, 2018).
        reduction, ignore_index, weight, label_smoothing: As in `nn.CrossEntropyLoss`.

    Each may be read and set on a built loss. If a subclass's constructor sets an attribute of one of these names,
    that attribute is the subclass's own, and only the subclass applies it.
    """

    _weight: Tensor | None
    _moved: _MovedWeight | None = None
    _is_being_built = False

    def __init__(
        self,
        k: int = 5,
        *,
        reduction: str = "mean",
        ignore_index: int = -100,
        temperature: float = 1.0,
        q: float = 0.0,
        weight: ClassWeights = None,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__()
        check_limit("k", k, MAX_K)
        check_choice("reduction", reduction, REDUCTIONS)
        self.k = int(k)
        self.reduction = reduction
        self.ignore_index = ignore_index
        self._adjustments = _checked(_Adjustments(temperature, q, label_smoothing))
        self.register_buffer("_weight", _checked_weight(weight), persistent=False)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "__init__" in vars(cls):
            cls.__init__ = _marking_construction(cls.__init__)  # type: ignore[method-assign]
        # A parent's shortcut would compute the parent's loss.
        if "per_sample" in vars(cls) and "per_class" not in vars(cls):
            cls.per_class = TopKLoss.per_class  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _LIVE_SETTINGS or self._is_being_built or self._has_own(name):
            super().__setattr__(name, value)
        elif name == "weight":
            self._weight = _checked_weight(value)
        else:
            self._adjustments = _checked(self._adjustments._replace(**{name: value}))

    def __getattr__(self, name: str) -> Any:
        # torch refuses to register a subclass's own buffer or parameter under a name that can be read.
        if name not in _LIVE_SETTINGS or self._is_being_built or self._has_own(name):
            return super().__getattr__(name)
        return self._weight if name == "weight" else getattr(self._adjustments, name)

    @property
    def class_weights(self) -> Tensor | None:
        """The `weight` that this class applies, even where a subclass has an attribute of that name."""
        return self._weight

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # A list of weights is kept in fp64, which cannot be moved to Apple's GPUs.
        if self._weight is not None and fn(torch.empty(0)).device.type == "mps":
            self._weight = self._weight.float()
        return super()._apply(fn, recurse)

    def _has_own(self, name: str) -> bool:
        places = (vars(self), self._parameters, self._buffers, self._modules)
        return hasattr(type(self), name) or any(name in place for place in places)

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        """The loss of each row, from fp32 or fp64 logits (batch, classes) and valid targets (batch,)."""
        raise NotImplementedError

    def per_class(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        """Each row's loss with each class as its label, (batch, classes), for soft targets and smoothing.

        This calls `per_sample` on a copy of the row for every class. Override it where one pass can serve all.
        """
        rows, classes = logits.shape
        labels = torch.arange(classes, device=logits.device).repeat(rows)
        return self.per_sample(logits.repeat_interleave(classes, 0), labels).reshape(rows, classes)

    def smallest_k(self) -> int:
        """The strictest top-k that the loss asks for."""
        return self.k

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        rows, targets = as_rows(logits, target)
        self._check_classes(rows.shape[1])
        counts = None
        with _without_autocast(rows.device):
            if len(rows) == 0:
                losses = rows.sum(1)
            elif not targets.is_floating_point():
                losses, counts = self._for_labels(rows, targets)
            elif self.ignore_index < 0:
                losses = self._expected(rows, targets)
            else:
                raise UserError(f"ignore_index={self.ignore_index} cannot apply to probabilities. Use class indices.")
        if self.reduction == "none":
            return losses.reshape(sample_shape(logits))
        if self.reduction == "sum":
            return losses.sum()
        return losses.mean() if counts is None else losses.sum() / counts.sum()

    def _for_labels(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor | None]:
        """Each row's loss, and what it adds to the divisor of a mean, or None for 1."""
        ignored = ignored_rows(labels, logits.shape[1], self.ignore_index)
        if ignored is not None:
            logits, labels = logits.masked_fill(ignored[:, None], 0.0), labels.masked_fill(ignored, 0)
        weights = self._class_weights(logits)
        counts = None if weights is None else weights[labels]
        if self._adjustments.label_smoothing:
            one_hot = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
            losses = self._expected(logits, one_hot.to(logits.dtype))
        else:
            losses = self._bounded(self.per_sample(self._tempered(logits), labels))
            losses = losses if counts is None else _weighted(losses, counts)
        if ignored is None:
            return losses, counts
        return losses.masked_fill(ignored, 0.0), ~ignored if counts is None else counts.masked_fill(ignored, 0.0)

    def _expected(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        if smoothing := self._adjustments.label_smoothing:
            probabilities = probabilities * (1 - smoothing) + smoothing / logits.shape[1]
        losses = self._bounded(self.per_class(self._tempered(logits), probabilities))
        weights = self._class_weights(logits)
        return _weighted(losses, probabilities if weights is None else probabilities * weights).sum(1)

    def _tempered(self, logits: Tensor) -> Tensor:
        temperature = self._adjustments.temperature
        return logits if temperature == 1 else logits / temperature

    def _bounded(self, losses: Tensor) -> Tensor:
        q = self._adjustments.q
        return torch.expm1(-q * losses) / -q if q else losses

    def _class_weights(self, logits: Tensor) -> Tensor | None:
        weight = self._weight
        if weight is None:
            return None
        if weight.device == logits.device or torch.compiler.is_compiling():
            return weight.to(logits)
        # The loss was not moved to the device. A copy at every step would stall it, so one is kept until an edit.
        state = (0 if weight.is_inference() else weight._version, logits.device, logits.dtype)
        if self._moved is None or self._moved.source is not weight or self._moved.state != state:
            with torch.inference_mode(False):
                self._moved = _MovedWeight(weight, state, weight.to(logits))
        return self._moved.copy

    def _check_classes(self, classes: int) -> None:
        if self.k > classes:
            raise UserError(f"k={self.k} needs at least {self.k} classes; the logits have {classes}. Lower k.")
        weight, p_k = self._weight, vars(self).get("p_k")
        if isinstance(p_k, tuple | list) and len(p_k) != self.k:
            raise UserError(f"k={self.k} needs {self.k} weights in p_k, which has {len(p_k)}. Set p_k too.")
        if weight is not None and len(weight) != classes:
            raise UserError(f"weight has {len(weight)} entries; the logits have {classes} classes. Use one for each.")
        if self.k == classes and not torch.compiler.is_compiling() and self.smallest_k() == classes:
            warnings.warn(
                f"With k={self.k} and {classes} classes the label is always in the top k, "
                "so this loss has nothing to teach. Lower k.",
                stacklevel=2,
            )

    def extra_repr(self) -> str:
        settings = {name: value for name, value in vars(self).items() if name[0] != "_" and name != "training"}
        defaults = _Adjustments._field_defaults
        settings |= {name: value for name, value in self._adjustments._asdict().items() if value != defaults[name]}
        shown = [f"{name}={value!r}" for name, value in settings.items()]
        if self._weight is not None:
            shown.append(f"weight=({len(self._weight):,} classes)")
        return ", ".join(shown)


class CrossEntropyLoss(TopKLoss):
    """Cross-entropy. `k` does not change it; a training run reports the top-k accuracy for it."""

    capturable = True

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(logits, target, reduction="none")

    def per_class(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        return -logits.log_softmax(1)

    def smallest_k(self) -> int:
        return 1


def check_limit(name: str, value: int, limit: int) -> None:
    """Require a whole number from 1 to `limit`."""
    check_count(name, value)
    if value > limit:
        raise UserError(f"{name}={value} is past the limit of {limit:,}. Lower {name}.")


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


def _marking_construction(constructor: Callable[..., None]) -> Callable[..., None]:
    @wraps(constructor)
    def construct(loss: TopKLoss, *arguments: Any, **keywords: Any) -> None:
        was_being_built, vars(loss)["_is_being_built"] = loss._is_being_built, True
        constructor(loss, *arguments, **keywords)
        loss._is_being_built = was_being_built

    return construct


def _checked(adjustments: _Adjustments) -> _Adjustments:
    """A schedule may give a tensor of one number, such as a multiple of `progress`."""
    temperature, q, smoothing = (
        value.item() if isinstance(value, Tensor) and value.ndim == 0 and not value.requires_grad else value
        for value in adjustments
    )
    check_number("temperature", temperature, above=True)
    check_number("q", q)
    check_number("label_smoothing", smoothing, 0, 1)
    return _Adjustments(float(temperature), float(q), float(smoothing))


def _checked_weight(weight: ClassWeights) -> Tensor | None:
    if weight is None:
        return None
    entries = weight.tolist() if hasattr(weight, "tolist") else weight
    if isinstance(entries, str) or not isinstance(entries, Sequence):
        raise UserError(f"weight={weight!r} is not a list. Use one number for each class.")
    for entry in entries:
        check_number("weight entry", entry)
    if isinstance(weight, Tensor) and weight.is_floating_point():
        return weight.detach()
    with torch.inference_mode(False):
        return torch.tensor(entries, dtype=torch.float64)


def _weighted(losses: Tensor, shares: Tensor) -> Tensor:
    """A masked class has an infinite loss, which counts for nothing while it has no share."""
    return losses.masked_fill((losses == math.inf) & (shares == 0), 0.0) * shares


def _without_autocast(device: torch.device) -> AbstractContextManager[object]:
    if device.type != "meta" and torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()
