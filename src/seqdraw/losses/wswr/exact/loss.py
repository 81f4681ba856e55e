"""The exact WSWR loss as a module, and the custom operator behind it."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.errors import check_choice
from seqdraw.losses.topk import ClassWeights, TopKLoss, checked_p_k
from seqdraw.losses.wswr.backends import Backends, probe_batch
from seqdraw.losses.wswr.exact import portable
from seqdraw.losses.wswr.exact.every_class.losses import class_losses
from seqdraw.losses.wswr.gradient import define_row_operator, with_gradient

BACKENDS = Backends(
    portable.loss_and_gradient,
    {"numba": f"{__package__}.cpu", "triton": f"{__package__}.gpu"},
    probe=lambda device, k, classes: (*probe_batch(device, classes), k),
)


def _exact_wswr(logits: Tensor, target: Tensor, k: int, backend: str) -> tuple[Tensor, ...]:
    # The kernels are fp32.
    implementation = BACKENDS.get(backend if logits.dtype == torch.float32 else "torch", logits, k)
    return implementation(logits.contiguous(), target.contiguous(), k)


define_row_operator("exact_wswr(Tensor logits, Tensor target, int k, str backend) -> (Tensor, Tensor)", _exact_wswr)


class ExactWSWRLoss(TopKLoss):
    """-log of the probability that the label comes up in k draws without replacement (Feng et al., Eq. 2).

    Nothing is sampled: value and gradient are right to 1e-4 in fp32 and to 1e-9 in fp64.

    Args:
        k: The number of draws. With 1 this is cross-entropy.
        p_k: k weights that sum to 1, `p_k[0]` for one draw. The loss is then -log sum_j p_j J_j.
        backend: "numba" (CPU), "triton" (CUDA) or "torch" (anywhere). "auto" takes the device's kernel,
            once it has agreed with "torch". fp64 logits always use "torch".
    """

    capturable = True

    def __init__(
        self,
        k: int = 5,
        p_k: Sequence[float] | None = None,
        backend: str = "auto",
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
        check_choice("backend", backend, BACKENDS.names)
        self.p_k = None if p_k is None else checked_p_k(p_k, k)
        self.backend = backend

    def smallest_k(self) -> int:
        return self.k if self.p_k is None else next(j for j, p in enumerate(self.p_k, 1) if p)

    def compile_kernels(self, batch: int, classes: int, device: torch.device) -> None:
        """Builds and checks the kernels that a step of this shape needs. No method of a subclass sees a batch."""
        logits = torch.zeros(batch, classes, device=device)
        target = torch.zeros(batch, dtype=torch.long, device=device)
        ExactWSWRLoss.per_sample(self, logits, target)
        if self._adjustments.label_smoothing:
            ExactWSWRLoss.per_class(self, logits, logits)

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        return self._mixed(partial(self._for_draws, logits, target))

    def per_class(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        return self._mixed(partial(class_losses, logits, backend=self.backend))

    def _mixed(self, loss_for_draws: Callable[[int], Tensor]) -> Tensor:
        if self.p_k is None:
            return loss_for_draws(self.k)
        terms = torch.stack([math.log(p) - loss_for_draws(j + 1) for j, p in enumerate(self.p_k) if p])
        # For a masked label every term is -inf, where logsumexp has a NaN gradient and a mean has none.
        masked = terms[0] == -math.inf
        return -torch.where(masked, terms.mean(0), terms.masked_fill(masked, 0.0).logsumexp(0))

    def _for_draws(self, logits: Tensor, target: Tensor, k: int) -> Tensor:
        if k == 1:
            return F.cross_entropy(logits, target, reduction="none")
        return with_gradient(logits, torch.ops.seqdraw.exact_wswr, target, k, self.backend)
