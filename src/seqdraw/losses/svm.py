"""The smooth top-k SVM loss (Berrada, Zisserman and Kumar, ICLR 2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.errors import check_number
from seqdraw.losses.topk import TopKLoss

# Stands for a masked class: it has no weight, but differences with it are not NaN.
_ABSENT = -1e30


class SmoothTopKSVMLoss(TopKLoss):
    """tau log(1 + exp(alpha / tau) e_k / (x_y e_(k-1))), with x = exp(logits / (k tau)).

    e_j is the elementary symmetric polynomial of degree j in the other classes' x.
    """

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
    ) -> None:
        super().__init__(k, reduction=reduction, ignore_index=ignore_index, temperature=temperature, q=q)
        check_number("tau", tau, above=True)
        check_number("alpha", alpha)
        self.tau = tau
        self.alpha = alpha

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        log_x = logits / (self.k * self.tau)
        label = log_x.gather(1, target[:, None]).squeeze(1)
        others = log_x.clamp_min(_ABSENT).scatter(1, target[:, None], _ABSENT)
        violation = self.alpha / self.tau + log_polynomial_ratio(others, self.k) - label
        return self.tau * F.softplus(violation, threshold=40)


def log_polynomial_ratio(log_x: Tensor, k: int) -> Tensor:
    """log(e_k / e_(k-1)) for each row.

    Degree j over a prefix of the classes is a cumulative sum of degree j - 1. With the k largest
    classes in front, dividing degree j by the j-th largest x and by its own total keeps every term in
    range for any logits. Those divisors are constants, and return in log space.
    """
    largest, positions = log_x.topk(k, dim=1)
    ordered = torch.cat([largest, log_x.scatter(1, positions, _ABSENT)], dim=1)
    pivots = largest.detach()
    prefixes = ordered.new_ones(len(ordered), ordered.shape[1] + 1)
    for degree in range(k):
        lower = prefixes
        terms = (ordered[:, degree:] - pivots[:, degree, None]).exp() * lower[:, :-1]
        prefixes = terms.cumsum(1)
        if degree < k - 1:
            prefixes = prefixes / prefixes[:, -1:].detach()
    return pivots[:, -1] + (prefixes[:, -1] / lower[:, -1]).log()
