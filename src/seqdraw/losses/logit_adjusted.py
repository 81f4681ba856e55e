"""Cross-entropy for classes of unequal size."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.errors import UserError, check_number
from seqdraw.losses.devices import constant
from seqdraw.losses.topk import TopKLoss


class LogitAdjustedLoss(TopKLoss):
    """Cross-entropy of s + tau log(class frequency) (Menon et al., 2021). Predict with the plain logits s.

    A class with no images counts as having one.
    """

    capturable = True

    def __init__(self, class_counts: Tensor | Sequence[int], tau: float = 1.0, k: int = 1, **shared: Any) -> None:
        super().__init__(k, **shared)
        check_number("tau", tau)
        counts = torch.as_tensor(class_counts).cpu().double().clamp_min(1)
        self.tau, self._log_shares = tau, tuple((counts / counts.sum()).log().tolist())

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(self._adjusted(logits), target, reduction="none")

    def per_class(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        return -self._adjusted(logits).log_softmax(1)

    def smallest_k(self) -> int:
        return 1

    def _adjusted(self, logits: Tensor) -> Tensor:
        if len(self._log_shares) != logits.shape[1]:
            raise UserError(
                f"class_counts has {len(self._log_shares)} entries. Give one for each of {logits.shape[1]} classes."
            )
        return logits + self.tau * constant(self._log_shares, logits.dtype, logits.device)
