"""Trajectories from one Gumbel top-k over (batch, m, classes): much arithmetic, and no loop over k."""

import torch
from torch import Tensor

from seqdraw.losses.wswr.sampled.portable import Trajectories, add_episodes, trajectories
from seqdraw.losses.wswr.sampled.urn import Urn

# The working memory of one block of trajectories.
BLOCK_BYTES = 2**29
# A trajectory holds an fp32 key for each slot, and about 16 fp64 numbers for each step.
_SLOT_BYTES, _STEP_BYTES = 4, 128


def block_size(batch: int, classes: int, k: int) -> int:
    """How many trajectories a sample plays at once."""
    return max(1, BLOCK_BYTES // (batch * (_SLOT_BYTES * (k + classes) + _STEP_BYTES * k)))


def play_episodes(urn: Urn, m: int, learnable: bool, baseline: str) -> tuple[Tensor, Tensor, Tensor]:
    """As `portable.play_episodes`, from torch's default generator."""
    (batch, k), classes = urn.head.shape, urn.tail.shape[1]
    returns, gradient = urn.head.new_zeros(batch), urn.head.new_zeros(batch, k + classes)
    size = block_size(batch, classes, k)
    for start in range(0, m, size):
        drawn, masses = draw(urn, min(size, m - start), k - learnable)
        add_episodes(returns, gradient, urn, drawn, masses, learnable, baseline)
    return returns, gradient[:, :k], gradient[:, k:].contiguous()


def draw(urn: Urn, m: int, draws: int) -> tuple[Trajectories, Tensor]:
    """m trajectories, and the mass in each state. Log weight + Gumbel noise falls in the order of a draw."""
    batch, k = urn.head.shape
    weights = torch.cat([urn.head, urn.tail], dim=1)
    # Only the keys are as large as (batch, m, classes), and they need no fp64. These are their negatives.
    keys = torch.rand(batch, m, weights.shape[1], dtype=torch.float32, device=weights.device).log_().neg_().log_()
    actions = keys.sub_(weights.log().float()[:, None]).topk(draws, largest=False).indices.permute(2, 0, 1)
    drawn = trajectories(weights, k, actions)

    # Added up from the last state back, because subtracting a heavy class would cancel.
    tail_left = (urn.tail.sum(1, keepdim=True) - (drawn.weights * drawn.from_tail).sum(0)).clamp_min_(0)
    left = drawn.head_left.sum(0) + tail_left
    return drawn, torch.cat([drawn.weights, left[None]]).flip(0).cumsum(0).flip(0)[:k]
