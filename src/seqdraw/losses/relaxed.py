"""Top-k losses from relaxed sorting (Petersen, Kuehne, Borgelt and Deussen, ICML 2022)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.errors import check_choice, check_number
from seqdraw.losses.sorters import bitonic_ranks, neuralsort_ranks, softsort_ranks
from seqdraw.losses.topk import TopKLoss, checked_p_k

_SORTERS = {"softsort": softsort_ranks, "neuralsort": neuralsort_ranks, "bitonic": bitonic_ranks}
# Petersen et al.'s values for CIFAR-100.
_INVERSE_TEMPERATURES = {"softsort": 0.0625, "neuralsort": 0.0625, "bitonic": 0.5}


class RelaxedTopKLoss(TopKLoss):
    """p_1 cross-entropy + (1 - p_1) (-log of the sum over j > 1 of p_j P(soft rank <= j)).

    This is difftopk's `smce` mode. `p_k` is uniform over 1 to k by default.
    """

    def __init__(
        self,
        sorter: str = "softsort",
        k: int = 5,
        p_k: Sequence[float] | None = None,
        inverse_temperature: float | None = None,
        *,
        reduction: str = "mean",
        ignore_index: int = -100,
        temperature: float = 1.0,
        q: float = 0.0,
    ) -> None:
        super().__init__(k, reduction=reduction, ignore_index=ignore_index, temperature=temperature, q=q)
        check_choice("sorter", sorter, _SORTERS)
        if inverse_temperature is None:
            inverse_temperature = _INVERSE_TEMPERATURES[sorter]
        check_number("inverse_temperature", inverse_temperature, above=True)
        self.sorter = sorter
        self.p_k = (1 / k,) * k if p_k is None else checked_p_k(p_k, k)
        self.inverse_temperature = inverse_temperature

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        top1_share = self.p_k[0]
        if top1_share == 1:
            return F.cross_entropy(logits, target, reduction="none")
        ranks = _SORTERS[self.sorter](logits, target, self.k, self.inverse_temperature)
        within = ranks.cumsum(1).unbind(1)
        # Python weights, not a tensor of them: copying one to a GPU would stall the step.
        hit = torch.stack([p * within[j] for j, p in enumerate(self.p_k) if j and p]).sum(0)
        loss = (top1_share - 1) * torch.log(hit * (1 - 2e-7) + 1e-7)
        return loss + top1_share * F.cross_entropy(logits, target, reduction="none") if top1_share else loss
