"""The sampled WSWR loss as a module, and the custom operator behind it."""

import math
from typing import Any

import torch
from torch import Tensor

from seqdraw.errors import check_choice, check_count
from seqdraw.losses.topk import TopKLoss
from seqdraw.losses.wswr.backends import Backends, probe_batch
from seqdraw.losses.wswr.gradient import with_gradient
from seqdraw.losses.wswr.sampled import portable
from seqdraw.losses.wswr.sampled.urn import fill_urn


def _probe(device: torch.device, k: int) -> tuple[Any, ...]:
    urn, _, _ = fill_urn(*probe_batch(device, k), k, learnable=True)
    uniforms = (torch.arange(3 * 4 * (k - 1), device=device) * 0.618034 + 0.1).frac().reshape(3, 4, k - 1)
    return urn, uniforms, True, "paper"


BACKENDS = Backends(portable.play_episodes, {"numba": f"{__package__}.cpu"}, _probe)

torch.library.define(
    "seqdraw::sampled_wswr",
    "(Tensor logits, Tensor target, Tensor uniforms, bool learnable, str baseline, str backend) -> (Tensor, Tensor)",
)


def estimate(
    logits: Tensor, target: Tensor, uniforms: Tensor, learnable: bool, baseline: str, backend: str
) -> tuple[Tensor, Tensor]:
    """-log of the estimated J, and the gradient of Eq. 4 from the same trajectories.

    `uniforms` has shape (batch, m, draws), with k - 1 draws if `learnable` and k if not.
    """
    if logits.device.type == "mps":  # It has no fp64.
        loss, gradient = estimate(logits.cpu(), target.cpu(), uniforms.cpu(), learnable, baseline, backend)
        return loss.to(logits.device), gradient.to(logits.device)
    m, k = uniforms.shape[1], uniforms.shape[2] + learnable
    logits = logits.contiguous()
    urn, head_classes, raised = fill_urn(logits, target, k, learnable)
    play = BACKENDS.get(backend, logits.device, k)
    returns, head_gradient, gradient = play(urn, uniforms.contiguous(), learnable, baseline)

    gradient.scatter_(1, head_classes, head_gradient).scatter_(1, target[:, None], 0.0)
    gradient.scatter_(1, target[:, None], -gradient.sum(1, keepdim=True))
    gradient *= torch.where(returns > 0, -1 / returns, 0.0)[:, None]
    # A label that was never drawn counts as half a hit, which keeps the value finite.
    loss = raised - (torch.where(returns > 0, returns, 0.5) / m).log()

    present = logits > -math.inf
    certain = (present.sum(1) <= k) & present.gather(1, target[:, None]).squeeze(1)
    poison = 0 * logits.amax(1)  # NaN if the row has NaN or +inf
    loss = loss.masked_fill(certain, 0) + poison
    gradient = gradient.masked_fill_(certain[:, None], 0) + poison[:, None]
    return loss.to(logits.dtype), gradient.to(logits.dtype)


torch.library.impl("seqdraw::sampled_wswr", "default", estimate)


@torch.library.register_fake("seqdraw::sampled_wswr")
def _shapes(logits: Tensor, *settings: Any) -> tuple[Tensor, Tensor]:
    return logits.new_empty(logits.shape[0]), logits.new_empty(logits.shape)


class WSWRLoss(TopKLoss):
    """The paper's estimate of the WSWR loss, from m trajectories per sample (Feng et al., Section 4).

    Like dropout, it draws from torch's default generator on the device of the logits.

    Args:
        k: The number of draws.
        m: Trajectories per sample.
        reward: "learnable" (Eqs. 8 to 14) or "deterministic" (Eqs. 5 to 7).
        baseline: "paper" is Eq. 15, which depends on the action and so biases the gradient; the paper has
            none for the deterministic reward. "unbiased" uses the state before the action. Or "none".
        backend: "numba" (CPU), "torch" (anywhere) or "auto".
    """

    def __init__(
        self,
        k: int = 5,
        m: int = 100,
        reward: str = "learnable",
        baseline: str = "paper",
        *,
        backend: str = "auto",
        reduction: str = "mean",
        ignore_index: int = -100,
        temperature: float = 1.0,
        q: float = 0.0,
    ) -> None:
        super().__init__(k, reduction=reduction, ignore_index=ignore_index, temperature=temperature, q=q)
        check_count("m", m)
        check_choice("reward", reward, ("learnable", "deterministic"))
        check_choice("baseline", baseline, ("paper", "unbiased", "none"))
        check_choice("backend", backend, BACKENDS.names)
        self.m = int(m)
        self.reward = reward
        self.baseline = baseline
        self.backend = backend

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        learnable = self.reward == "learnable"
        shape = (len(logits), self.m, self.k - int(learnable))
        uniforms = torch.rand(shape, dtype=torch.float32, device=logits.device)
        estimates = torch.ops.seqdraw.sampled_wswr(
            logits.detach(), target, uniforms, learnable, self.baseline, self.backend
        )
        return with_gradient(logits, *estimates)
