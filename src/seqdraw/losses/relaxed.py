"""Top-k losses from relaxed sorting (Petersen, Kuehne, Borgelt and Deussen, ICML 2022)."""

from collections.abc import Sequence
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.errors import check_choice, check_number
from seqdraw.losses import bitonic, devices, sorters
from seqdraw.losses.topk import ClassWeights, TopKLoss, checked_p_k

_LABEL_RANKS = {"softsort": sorters.softsort_ranks, "neuralsort": sorters.neuralsort_ranks, "bitonic": bitonic.ranks}
_CLASS_HITS = {"softsort": sorters.softsort_hits, "neuralsort": sorters.neuralsort_hits, "bitonic": bitonic.hits}
# Petersen et al.'s values for CIFAR-100.
_INVERSE_TEMPERATURES = {"softsort": 0.0625, "neuralsort": 0.0625, "bitonic": 0.5}


class RelaxedTopKLoss(TopKLoss):
    """p_1 cross-entropy + (1 - p_1) (-log of the sum over j > 1 of p_j P(soft rank <= j)).

    This is difftopk's `smce` mode. `p_k` is uniform over 1 to k by default.
    """

    capturable = True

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
        weight: ClassWeights = None,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            k,
            reduction=reduction,
            ignore_index=ignore_index,
            temperature=temperature,
            q=q,
            weight=weight,
            label_smoothing=label_smoothing,
        )
        check_choice("sorter", sorter, _LABEL_RANKS)
        if inverse_temperature is None:
            inverse_temperature = _INVERSE_TEMPERATURES[sorter]
        check_number("inverse_temperature", inverse_temperature, above=True)
        self.sorter = sorter
        self.p_k = (1 / k,) * k if p_k is None else checked_p_k(p_k, k)
        self.inverse_temperature = inverse_temperature

    def smallest_k(self) -> int:
        return next(j for j, p in enumerate(self.p_k, 1) if p)

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        top1_share = self.p_k[0]
        if top1_share == 1:
            return F.cross_entropy(logits, target, reduction="none")
        if devices.launch_bound(logits):
            hit = self._hits(logits).gather(1, target[:, None]).squeeze(1)
        else:
            within = _LABEL_RANKS[self.sorter](logits, target, self.k, self.inverse_temperature).cumsum(1).unbind(1)
            hit = torch.stack([p * within[j] for j, p in enumerate(self.p_k) if j and p]).sum(0)
        loss = self._top_k_term(hit)
        return loss + top1_share * F.cross_entropy(logits, target, reduction="none") if top1_share else loss

    def per_class(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        top1_share = self.p_k[0]
        if top1_share == 1:
            return -logits.log_softmax(1)
        loss = self._top_k_term(self._hits(logits))
        return loss - top1_share * logits.log_softmax(1) if top1_share else loss

    def _hits(self, logits: Tensor) -> Tensor:
        """The sum over j > 1 of p_j P(soft rank <= j), for every class."""
        # Rank r counts for every j from r on.
        rank_weights = tuple(accumulate((*self.p_k[:0:-1], 0.0)))[::-1]
        on_device = devices.constant(rank_weights, logits.dtype, logits.device)
        return _CLASS_HITS[self.sorter](logits, on_device, self.inverse_temperature)

    def _top_k_term(self, hit: Tensor) -> Tensor:
        return (self.p_k[0] - 1) * torch.log(hit * (1 - 2e-7) + 1e-7)
