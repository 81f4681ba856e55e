"""How many operations each loss launches on a GPU, forward and backward. It counts on the meta device."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.measure import Row, Setup, bounded
from seqdraw.losses import CrossEntropyLoss, RelaxedTopKLoss, SmoothTopKSVMLoss, WSWRLoss

BATCH, CLASSES, KS = 128, 100, (5, 50)
LIMITS = {"ce": None, "wswr": 150, "svm": 150, "softsort": 150, "neuralsort": 150, "bitonic": 800}
_LOSSES = {"ce": CrossEntropyLoss, "wswr": WSWRLoss, "svm": SmoothTopKSVMLoss}


class Launches(TorchDispatchMode):
    """Lists the operations that are not views, those inside our custom operators too.

    `on_host` has those that touch a tensor on the host, which a CUDA graph could not record.
    """

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[str] = []
        self.on_host: list[str] = []

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if operation.namespace == "seqdraw":
            with self:  # Any key but the meta device's, which has only the shapes.
                return operation.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *arguments, **keywords or {})
        if operation.is_view:
            with self:  # Inside an operator, `to` and `reshape` arrive whole, and may or may not copy.
                if (result := operation.decompose(*arguments, **keywords or {})) is not NotImplemented:
                    return result
        result = operation(*arguments, **keywords or {})
        if any(isinstance(leaf, Tensor) and leaf.is_cpu and leaf.ndim for leaf in tree_leaves((arguments, result))):
            self.on_host.append(str(operation))
        if not operation.is_view and operation != torch.ops.aten._unsafe_view.default:
            self.operations.append(str(operation))
        return result


def second_call(loss: nn.Module, soft_targets: bool = False) -> Launches:
    """The first call builds constants. The meta device has no values, so waiting for one is an error."""
    logits = torch.empty(BATCH, CLASSES, device="meta", requires_grad=True)
    target = torch.empty_like(logits) if soft_targets else torch.empty(BATCH, dtype=torch.long, device="meta")
    for _ in range(2):
        with Launches() as counted:
            torch.autograd.grad(loss(logits, target), logits)
    return counted


def build(name: str, k: int) -> nn.Module:
    return _LOSSES[name](k) if name in _LOSSES else RelaxedTopKLoss(name, k)


def launches(setup: Setup) -> Iterator[Row]:
    for name, limit in LIMITS.items():
        for k in KS:
            count = len(second_call(build(name, k)).operations)
            yield bounded(f"{name} {(BATCH, CLASSES, k)}", count, "launches", at_most=limit)
