"""From trajectories to the estimate of the loss and its gradient, as custom operators."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from seqdraw.losses.wswr.backends import Backends, probe_batch
from seqdraw.losses.wswr.gradient import define_row_operator
from seqdraw.losses.wswr.sampled import gumbel, portable
from seqdraw.losses.wswr.sampled.urn import Urn, fill_urn

# More than a kernel's block holds, so that blocks must add up.
_MOST_PROBED_TRAJECTORIES = 10_000


def _probe(
    device: torch.device, k: int, classes: int, m: int = 4, learnable: bool = True, baseline: str = "paper"
) -> tuple[Any, ...]:
    urn, _, _ = fill_urn(*probe_batch(device, classes), k, learnable)
    shape = (3, min(m, _MOST_PROBED_TRAJECTORIES), k - learnable)
    uniforms = (
        (torch.arange(math.prod(shape), dtype=torch.float64) * 0.618034 + 0.1).frac().float().clamp_max(1 - 2**-24)
    )
    return urn, uniforms.reshape(shape).to(device), learnable, baseline


BACKENDS = Backends(portable.play_episodes, {"numba": f"{__package__}.cpu", "triton": f"{__package__}.gpu"}, _probe)
# Past this k, a trajectory's steps outgrow the Triton kernel's registers.
_MAX_KERNEL_K = 512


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
    play, uniforms = BACKENDS.get(backend, logits, k, m, learnable, baseline), uniforms.contiguous()
    return _estimate(logits, target, k, m, learnable, lambda urn: play(urn, uniforms, learnable, baseline))


def estimate_on_device(
    logits: Tensor, target: Tensor, k: int, m: int, learnable: bool, baseline: str, backend: str
) -> tuple[Tensor, Tensor]:
    """The same in few operations: a Gumbel top-k, or the Triton kernel where that would take several blocks.

    It draws its own random numbers, because a Gumbel top-k's may not all fit in memory.
    """
    if backend == "auto" and (m <= gumbel.block_size(len(logits), logits.shape[1], k) or not 1 < k <= _MAX_KERNEL_K):
        backend = "torch"
    if BACKENDS.get(backend, logits, k, m, learnable, baseline) is not BACKENDS.portable:
        uniforms = torch.rand(len(logits), m, k - learnable, dtype=torch.float32, device=logits.device)
        return estimate(logits, target, uniforms, learnable, baseline, backend)
    play = partial(gumbel.play_episodes, m=m, learnable=learnable, baseline=baseline)
    return _estimate(logits, target, k, m, learnable, play)


def _estimate(
    logits: Tensor, target: Tensor, k: int, m: int, learnable: bool, play: Callable[[Urn], tuple[Tensor, ...]]
) -> tuple[Tensor, Tensor]:
    logits = logits.contiguous()
    urn, head_classes, raised = fill_urn(logits, target, k, learnable)
    returns, head_gradient, gradient = play(urn)

    gradient.scatter_(1, head_classes, head_gradient).scatter_(1, target[:, None], 0.0)
    gradient.scatter_(1, target[:, None], -gradient.sum(1, keepdim=True))
    missed = ~(returns > 0)
    gradient *= (-1 / returns).masked_fill_(missed, 0.0)[:, None]
    # A label that was never drawn counts as half a hit, which keeps the value finite.
    loss = raised - (returns.masked_fill(missed, 0.5) / m).log()

    present = logits > -math.inf
    certain = (present.sum(1) <= k) & present.gather(1, target[:, None]).squeeze(1)
    nan_if_broken = 0 * logits.amax(1)  # A row with NaN or +inf is broken.
    loss = loss.masked_fill_(certain, 0) + nan_if_broken
    gradient = gradient.masked_fill_(certain[:, None], 0) + nan_if_broken[:, None]
    return loss.to(logits.dtype), gradient.to(logits.dtype)


_SETTINGS = "bool learnable, str baseline, str backend"
define_row_operator(
    f"sampled_wswr(Tensor logits, Tensor target, Tensor uniforms, {_SETTINGS}) -> (Tensor, Tensor)", estimate
)
define_row_operator(
    f"device_wswr(Tensor logits, Tensor target, int k, int m, {_SETTINGS}) -> (Tensor, Tensor)",
    estimate_on_device,
    random=True,
)
