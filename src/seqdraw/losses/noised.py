"""The noised top-k hinge loss of Garcin et al. (2022), in its balanced form."""

from typing import Any

import torch
from torch import Tensor

from seqdraw.errors import check_number
from seqdraw.losses.topk import TopKLoss, check_limit


class NoisedTopKLoss(TopKLoss):
    """relu(1 + E[the (k + 1)-th largest of s + epsilon z] - s_y), z being standard normal.

    The expectation is a mean over `samples` draws from torch's default generator.
    """

    capturable = True

    def __init__(self, k: int = 5, epsilon: float = 0.2, samples: int = 5, **shared: Any) -> None:
        super().__init__(k, **shared)
        check_number("epsilon", epsilon)
        check_limit("samples", samples, 1000)
        self.epsilon, self.samples = epsilon, samples

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        return self._hinges(logits, logits.gather(1, target[:, None])).squeeze(1)

    def per_class(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        return self._hinges(logits, logits)

    def _hinges(self, logits: Tensor, own: Tensor) -> Tensor:
        if self.k == logits.shape[1]:  # Every class is in the top k.
            return 0 * own
        noise = torch.randn(*logits.shape, self.samples, dtype=logits.dtype, device=logits.device)
        noised = logits[:, None] + self.epsilon * noise.transpose(1, 2)
        rival = noised.topk(self.k + 1, dim=2).values[:, :, -1].mean(1, keepdim=True)
        return (1 + rival - own).relu()
