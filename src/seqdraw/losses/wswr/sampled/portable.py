"""The paper's two environments in batched PyTorch operations, for any device.

The gradient is worked out by hand. `wswr/as_printed.py` has the same estimate in the paper's own terms.
Per-step tensors have shape (steps, batch, m). State t is the urn after t draws, for t from 0 to k - 1.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from seqdraw.losses.wswr.sampled.urn import Urn

# Bounds the memory: trajectories are played in groups with this many (step, sample, trajectory) entries.
_GROUP_ENTRIES = {"cpu": 2**19}
_DEVICE_GROUP_ENTRIES = 2**23


class Trajectories(NamedTuple):
    actions: Tensor  # the slot drawn at each step: a place in the head, or k + a class
    weights: Tensor  # of those slots
    from_tail: Tensor
    head_left: Tensor  # (k, batch, m): the head's weights after the last draw, zero where drawn


def trajectories(slot_weights: Tensor, k: int, actions: Tensor) -> Trajectories:
    """`slot_weights` is the head and then the tail."""
    weights = slot_weights.expand(len(actions), -1, -1).gather(2, actions)
    # Every draw from the tail lands on one spare row.
    head = slot_weights[:, : k + 1].T[:, :, None].expand(-1, -1, actions.shape[2])
    return Trajectories(actions, weights, actions >= k, head.scatter(0, actions.clamp_max(k), 0.0)[:k])


def play_episodes(urn: Urn, uniforms: Tensor, learnable: bool, baseline: str) -> tuple[Tensor, Tensor, Tensor]:
    """Sums over the trajectories: the return, and its gradient by the head's and the tail's logits."""
    batch, k = urn.head.shape
    returns = urn.head.new_zeros(batch)
    gradient = urn.head.new_zeros(batch, k + urn.tail.shape[1])
    slot_weights = torch.cat([urn.head, urn.tail], dim=1)
    entries = _GROUP_ENTRIES.get(uniforms.device.type, _DEVICE_GROUP_ENTRIES)
    for group in uniforms.split(max(1, entries // (batch * k)), dim=1):
        actions, masses = draw(urn, group.permute(2, 0, 1))
        add_episodes(returns, gradient, urn, trajectories(slot_weights, k, actions), masses, learnable, baseline)
    return returns, gradient[:, :k], gradient[:, k:].contiguous()


def add_episodes(
    returns: Tensor, gradient: Tensor, urn: Urn, drawn: Trajectories, masses: Tensor, learnable: bool, baseline: str
) -> None:
    """Add these trajectories to each sample's return, and to its gradient by slot."""
    environment = learnable_reward if learnable else deterministic_reward
    episode_returns, advantages, state_costs = environment(urn, drawn.actions, masses, baseline)
    returns += episode_returns.sum(1)
    _accumulate(gradient, urn, drawn, advantages, state_costs / masses)


def draw(urn: Urn, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """The slot drawn at each step and the mass in each state.

    A tail draw inverts one cumulative sum. `holes` are where the drawn tail classes were, measured along
    the mass that is left, so adding the widths of the holes before a point finds it in the full sum.
    """
    draws, batch, m = uniforms.shape
    k = urn.head.shape[1]
    ends = urn.tail.cumsum(1)
    places = torch.arange(k, device=ends.device)[:, None, None]
    head = urn.head.T[:, :, None].repeat(1, 1, m)
    tail_mass = ends[:, -1:].expand(batch, m)
    masses = ends.new_empty(k, batch, m)
    holes, widths = ends.new_empty(2, draws, batch, m)
    actions = torch.empty(draws, batch, m, dtype=torch.long, device=ends.device)
    for step in range(k):
        head_ends = head.cumsum(0)
        masses[step] = tail_mass + head_ends[-1]
        if step == draws:
            break
        point = uniforms[step] * masses[step]
        before = holes[:step] <= point
        skipped = (widths[:step] * before).sum(0)
        tail_class = torch.searchsorted(ends, (point + skipped).contiguous(), right=True)
        in_tail = (point < tail_mass) & (tail_class < ends.shape[1])
        tail_class.clamp_max_(ends.shape[1] - 1)
        place = (head_ends <= (point - tail_mass).clamp_min(0)).sum(0).clamp_max(k - 1)
        actions[step] = torch.where(in_tail, k + tail_class, place)

        widths[step] = urn.tail.gather(1, tail_class) * in_tail
        holes[:step] -= widths[step] * ~before
        holes[step] = ends.gather(1, tail_class) - widths[step] - skipped
        tail_mass = (tail_mass - widths[step]).clamp_min(0)
        head.masked_fill_(places == actions[step], 0)
    return actions, masses


def learnable_reward(urn: Urn, actions: Tensor, masses: Tensor, baseline: str) -> tuple[Tensor, Tensor, Tensor]:
    """Returns, advantages and state costs when the label is a reward, not an action (Eqs. 9 to 15).

    A state's cost multiplies each remaining class's share of the mass in the gradient. It has the
    policy term (Eq. 12) and the reward term (Eq. 14).
    """
    weight = urn.label_weight[:, None]
    totals = weight + masses
    hazards, misses = weight / totals, masses / totals
    survival = misses.cumprod(0)
    rewards = torch.cat([hazards[:1], hazards[1:] * survival[:-1]])
    future_returns = rewards.flip(0).cumsum(0).flip(0)
    advantages = future_returns[1:]
    if baseline != "none":
        bracket_state = hazards[1:] if baseline == "paper" else hazards[:-1]
        advantages = advantages - survival[:-1] * _hit_chance(bracket_state)
    state_costs = hazards * survival[-1]
    state_costs[:-1].add_(advantages)
    return future_returns[0], advantages, state_costs


def deterministic_reward(urn: Urn, actions: Tensor, masses: Tensor, baseline: str) -> tuple[Tensor, Tensor, Tensor]:
    """Returns, advantages and state costs when drawing the label pays 1 (Eqs. 5 to 7)."""
    rewards = (actions == urn.label_slot[:, None]).double()
    returns = rewards.sum(0)
    advantages = returns.expand_as(rewards)
    if baseline == "unbiased":
        advantages = advantages - _hit_chance((urn.label_weight[:, None] / masses).clamp_max(1))
    advantages = advantages * (1 - rewards.cumsum(0) + rewards)
    return returns, advantages, advantages


def _hit_chance(hazards: Tensor) -> Tensor:
    """The chance of a hit in the steps that are left, if each had this step's hazard."""
    steps_left = torch.arange(len(hazards), 0, -1, device=hazards.device)[:, None, None]
    return -torch.expm1(steps_left * torch.log1p(-hazards))


def _accumulate(gradient: Tensor, urn: Urn, drawn: Trajectories, advantages: Tensor, rates: Tensor) -> None:
    """A drawn class gains its advantage; each class loses weight * rate in every state that holds it."""
    draws, k = len(drawn.actions), len(rates)
    paid = rates.cumsum(0)
    # The tail pays for every state and is refunded once drawn. For the head that would cancel.
    change = advantages - drawn.weights * (paid[:draws] - paid[-1] * drawn.from_tail)
    gradient.scatter_add_(1, drawn.actions.transpose(0, 1).flatten(1), change.transpose(0, 1).flatten(1))
    gradient[:, k:].sub_(urn.tail * paid[-1].sum(1, keepdim=True))
    gradient[:, :k].sub_((drawn.head_left * paid[-1]).sum(2).T)
