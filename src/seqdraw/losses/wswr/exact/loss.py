"""The exact WSWR loss as a module, and the custom operator behind it."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.errors import check_choice
from seqdraw.losses.topk import TopKLoss, checked_p_k
from seqdraw.losses.wswr.backends import Backends, probe_batch
from seqdraw.losses.wswr.exact import portable
from seqdraw.losses.wswr.gradient import with_gradient

BACKENDS = Backends(
    portable.loss_and_gradient,
    {"numba": f"{__package__}.cpu", "triton": f"{__package__}.gpu"},
    probe=lambda device, k: (*probe_batch(device, k), k),
)

torch.library.define("seqdraw::exact_wswr", "(Tensor logits, Tensor target, int k, str backend) -> (Tensor, Tensor)")


@torch.library.impl("seqdraw::exact_wswr", "default")
def _exact_wswr(logits: Tensor, target: Tensor, k: int, backend: str) -> tuple[Tensor, ...]:
    # The kernels are fp32.
    implementation = BACKENDS.get(backend if logits.dtype == torch.float32 else "torch", logits.device, k)
    return implementation(logits.contiguous(), target.contiguous(), k)


@torch.library.register_fake("seqdraw::exact_wswr")
def _shapes(logits: Tensor, target: Tensor, k: int, backend: str) -> tuple[Tensor, Tensor]:
    return logits.new_empty(logits.shape[0]), logits.new_empty(logits.shape)


class ExactWSWRLoss(TopKLoss):
    """-log of the probability that the label comes up in k draws without replacement (Feng et al., Eq. 2).

    Nothing is sampled: value and gradient are right to 1e-4 in fp32 and to 1e-9 in fp64.

    Args:
        k: The number of draws. With 1 this is cross-entropy.
        p_k: k weights that sum to 1, `p_k[0]` for one draw. The loss is then -log sum_j p_j J_j.
        backend: "numba" (CPU), "triton" (CUDA) or "torch" (anywhere). "auto" takes the device's kernel,
            once it has agreed with "torch". fp64 logits always use "torch".
    """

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
    ) -> None:
        super().__init__(k, reduction=reduction, ignore_index=ignore_index, temperature=temperature, q=q)
        check_choice("backend", backend, BACKENDS.names)
        self.p_k = None if p_k is None else checked_p_k(p_k, k)
        self.backend = backend

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        if self.p_k is None:
            return self._for_draws(logits, target, self.k)
        terms = [math.log(p) - self._for_draws(logits, target, j + 1) for j, p in enumerate(self.p_k) if p]
        return -torch.stack(terms).logsumexp(0)

    def _for_draws(self, logits: Tensor, target: Tensor, k: int) -> Tensor:
        if k == 1:
            return F.cross_entropy(logits, target, reduction="none")
        return with_gradient(logits, *torch.ops.seqdraw.exact_wswr(logits.detach(), target, k, self.backend))
