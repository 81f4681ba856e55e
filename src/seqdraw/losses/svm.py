"""The smooth top-k SVM loss (Berrada, Zisserman and Kumar, ICLR 2018)."""

import torch.nn.functional as F
from torch import Tensor

from seqdraw.errors import check_number
from seqdraw.losses import devices, polynomials
from seqdraw.losses.polynomials import ABSENT
from seqdraw.losses.topk import ClassWeights, TopKLoss


class SmoothTopKSVMLoss(TopKLoss):
    """tau log(1 + exp(alpha / tau) e_k / (x_y e_(k-1))), with x = exp(logits / (k tau)).

    e_j is the elementary symmetric polynomial of degree j in the other classes' x.
    """

    capturable = True

    def __init__(
        self,
        k: int = 5,
        tau: float = 1.0,
        alpha: float = 1.0,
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
        check_number("tau", tau, above=True)
        check_number("alpha", alpha)
        self.tau = tau
        self.alpha = alpha

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        log_x = logits / (self.k * self.tau)
        label = log_x.gather(1, target[:, None]).squeeze(1)
        others = log_x.clamp_min(ABSENT).scatter(1, target[:, None], ABSENT)
        fourier = devices.launch_bound(logits) or self.k > polynomials.MAX_RECURRENCE_K
        log_ratio = polynomials.by_fourier_sum if fourier else polynomials.by_recurrence
        return self._hinge(log_ratio(others, self.k), label)

    def per_class(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        log_x = logits / (self.k * self.tau)
        return self._hinge(polynomials.without_each_class(log_x.clamp_min(ABSENT), self.k), log_x)

    def _hinge(self, log_ratio: Tensor, label: Tensor) -> Tensor:
        return self.tau * F.softplus(self.alpha / self.tau + log_ratio - label, threshold=40)
