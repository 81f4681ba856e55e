"""The paper's two environments as a Triton kernel, for more trajectories than a Gumbel top-k can afford.

It follows `portable.py`. A program plays some trajectories of one sample, in (steps, lanes) tiles.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from seqdraw.losses.wswr.sampled.urn import Urn

_TILE = 1024
_BASELINES = {"none": 0, "paper": 1, "unbiased": 2}
PAPER, UNBIASED = tl.constexpr(_BASELINES["paper"]), tl.constexpr(_BASELINES["unbiased"])


def play_episodes(urn: Urn, uniforms: Tensor, learnable: bool, baseline: str) -> tuple[Tensor, Tensor, Tensor]:
    (batch, k), classes, m = urn.head.shape, urn.tail.shape[1], uniforms.shape[1]
    weights, sizes = torch.cat([urn.head, urn.tail], dim=1), tile_sizes(k, classes)
    returns, tail_rates, gradient = urn.head.new_zeros(batch), urn.head.new_zeros(batch, 1), torch.zeros_like(weights)
    with torch.cuda.device_of(weights):
        play_block[(batch * triton.cdiv(m, sizes["LANES"]),)](
            *(weights, urn.tail.cumsum(1), urn.label_weight, urn.label_slot, uniforms, returns, tail_rates, gradient),
            *(classes, k, m, int(learnable), _BASELINES[baseline]),
            **sizes,
        )
    return returns, gradient[:, :k], gradient[:, k:] - urn.tail * tail_rates


def tile_sizes(k: int, classes: int) -> dict[str, int]:
    steps = triton.next_power_of_2(max(k, 2))
    return {
        "STEPS": steps,
        "LANES": max(_TILE // steps, 2),
        "STEP_BITS": steps.bit_length(),
        "CLASS_BITS": classes.bit_length(),
    }


@triton.jit
def _search(ends: tl.tensor, points: tl.tensor, classes: tl.tensor, BITS: tl.constexpr) -> tl.tensor:
    """How many of the ascending `ends` are at most each point."""
    found = tl.zeros(points.shape, tl.int32)
    for bit in tl.static_range(BITS):
        trial = found + (1 << (BITS - 1 - bit))
        inside = trial <= classes
        found = tl.where(inside & (tl.load(ends + trial - 1, mask=inside, other=0.0) <= points), trial, found)
    return found


@triton.jit
def _hit_chance(hazards: tl.tensor, steps: tl.tensor, BITS: tl.constexpr) -> tl.tensor:
    """1 - (1 - hazard)^steps by squaring, in a form that keeps a tiny hazard's digits."""
    chance = tl.zeros_like(hazards)
    for bit in tl.static_range(BITS):
        chance += tl.where(((steps >> bit) & 1) == 1, hazards * (1 - chance), 0.0)
        hazards *= 2 - hazards
    return chance


# The settings are arguments, not constants, so that the build that was checked serves them all.
@triton.jit(do_not_specialize=["label_slots", "classes", "k", "m", "learnable", "baseline"])
def play_block(
    weights: tl.tensor,
    ends: tl.tensor,
    label_weights: tl.tensor,
    label_slots: tl.tensor,
    uniforms: tl.tensor,
    returns: tl.tensor,
    tail_rates: tl.tensor,
    gradient: tl.tensor,
    classes: tl.tensor,
    k: tl.tensor,
    m: tl.tensor,
    learnable: tl.tensor,
    baseline: tl.tensor,
    STEPS: tl.constexpr,
    LANES: tl.constexpr,
    STEP_BITS: tl.constexpr,
    CLASS_BITS: tl.constexpr,
) -> None:
    blocks = tl.cdiv(m, LANES)
    row = (tl.program_id(0) // blocks).to(tl.int64)
    trajectory = tl.program_id(0) % blocks * LANES + tl.arange(0, LANES)
    live, draws, place = trajectory < m, k - learnable, tl.arange(0, STEPS)[:, None]
    weights += row * (k + classes)
    gradient += row * (k + classes)
    ends += row * classes
    uniforms += (row * m + trajectory) * draws

    zeros = tl.zeros((STEPS, LANES), tl.float64)
    head = zeros + tl.load(weights + place, mask=place < k, other=0.0)
    tail_mass = tl.zeros((LANES,), tl.float64) + tl.load(ends + classes - 1)
    holes, widths, masses, next_masses = zeros, zeros, zeros + 1, zeros + 1
    actions = tl.zeros((STEPS, LANES), tl.int32)
    for step in range(k):
        mass = tail_mass + tl.sum(head, 0)
        masses = tl.where(place == step, mass[None, :], masses)
        next_masses = tl.where(place == step - 1, mass[None, :], next_masses)
        if step < draws:
            point = tl.load(uniforms + step, mask=live, other=0.0).to(tl.float64) * mass
            before = holes <= point[None, :]
            skipped = tl.sum(tl.where(before, widths, 0.0), 0)
            tail_class = _search(ends, point + skipped, classes, CLASS_BITS)
            in_tail = (point < tail_mass) & (tail_class < classes)
            into_head = tl.maximum(point - tail_mass, 0.0)
            head_place = tl.minimum(tl.sum((tl.cumsum(head, 0) <= into_head[None, :]).to(tl.int32), 0), k - 1)
            action = tl.where(in_tail, k + tail_class, head_place)[None, :]
            actions = tl.where(place == step, action, actions)
            head = tl.where(place == action, 0.0, head)

            width = tl.load(weights + k + tail_class, mask=in_tail, other=0.0)
            hole = tl.load(ends + tail_class, mask=in_tail, other=0.0) - width - skipped
            holes = tl.where(place == step, hole[None, :], tl.where(before, holes, holes - width[None, :]))
            widths = tl.where(place == step, width[None, :], widths)
            tail_mass = tl.maximum(tail_mass - width, 0.0)

    weight, drew = tl.load(label_weights + row), place < draws
    steps_left = tl.maximum(draws - place, 0)
    if learnable == 1:
        hazards = tl.where(place < k, weight / (weight + masses), 0.0)
        next_hazards = tl.where(drew, weight / (weight + next_masses), 0.0)
        survival = tl.cumprod(tl.where(place < k, masses / (weight + masses), 1.0), 0)
        later_rewards = next_hazards * survival
        earned = tl.sum(later_rewards + tl.where(place == 0, hazards, 0.0), 0)
        bracket = tl.where(baseline == PAPER, next_hazards, tl.where(baseline == UNBIASED, hazards, 0.0))
        advantages = tl.cumsum(later_rewards, 0, reverse=True) - survival * _hit_chance(bracket, steps_left, STEP_BITS)
        state_costs = advantages + hazards * tl.min(survival, 0)[None, :]
    else:
        rewards = (drew & (actions == tl.load(label_slots + row))).to(tl.float64)
        earned = tl.sum(rewards, 0)
        bracket = tl.where(baseline == UNBIASED, tl.minimum(weight / masses, 1.0), 0.0)
        advantages = earned[None, :] - _hit_chance(bracket, steps_left, STEP_BITS)
        advantages = tl.where(drew, advantages * (1 - tl.cumsum(rewards, 0) + rewards), 0.0)
        state_costs = advantages

    rates = tl.where(live[None, :], state_costs / masses, 0.0)
    rate = tl.sum(rates, 0)
    owed = tl.cumsum(rates, 0) - tl.where(actions >= k, rate[None, :], 0.0)
    change = advantages - tl.load(weights + actions) * owed
    tl.atomic_add(gradient + actions, change, mask=drew & live[None, :], sem="relaxed")
    places = tl.arange(0, STEPS)
    tl.atomic_add(gradient + places, -tl.sum(head * rate[None, :], 1), mask=places < k, sem="relaxed")
    tl.atomic_add(tail_rates + row, tl.sum(rate), sem="relaxed")
    tl.atomic_add(returns + row, tl.sum(tl.where(live, earned, 0.0)), sem="relaxed")
