"""The paper's two environments as a CPU kernel, one trajectory at a time. It follows `portable.py`."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from seqdraw.losses.wswr.sampled.urn import Urn
from seqdraw.losses.wswr.threads import for_row_ranges

Array = NDArray[Any]
_NONE, _PAPER, _UNBIASED = range(3)
_BASELINES = {"none": _NONE, "paper": _PAPER, "unbiased": _UNBIASED}
_step = njit(error_model="numpy", forceinline=True)


def play_episodes(urn: Urn, uniforms: Tensor, learnable: bool, baseline: str) -> tuple[Tensor, Tensor, Tensor]:
    (batch, k), classes = urn.head.shape, urn.tail.shape[1]
    returns, gradient = urn.head.new_zeros(batch), urn.head.new_zeros(batch, k + classes)
    weights = torch.cat([urn.head, urn.tail], dim=1)
    tensors = (weights, urn.label_weight, urn.label_slot, uniforms, returns, gradient)
    kernel = partial(_rows, *(tensor.numpy() for tensor in tensors), k, learnable, _BASELINES[baseline])
    for_row_ranges(kernel, batch, nanoseconds_per_row=3 * classes + uniforms.shape[1] * k * (30 + k))
    return returns, gradient[:, :k], gradient[:, k:].contiguous()


@_step
def _index_tail(tail: Array, ends: Array, guide: Array) -> float:
    """Fill the cumulative sum, and the first class of each of its equal parts. Returns parts per unit mass."""
    mass = 0.0
    for index in range(len(tail)):
        mass += tail[index]
        ends[index] = mass
    ends[-1] = np.inf  # Stops every search.
    density = (len(guide) - 1) / mass if 1e-200 < mass < np.inf else 0.0
    guide[:] = 0
    for index in range(len(tail)):
        part = int(ends[index] * density) + 1 if density else 1
        if part < len(guide):
            guide[part] = index + 1
    for part in range(1, len(guide)):
        guide[part] = max(guide[part], guide[part - 1])
    return density


@_step
def _draw(
    weights: Array,
    ends: Array,
    guide: Array,
    density: float,
    uniforms: Array,
    head: Array,
    holes: Array,
    widths: Array,
    actions: Array,
    masses: Array,
) -> None:
    """One trajectory. `head` is left with the weights that were not drawn."""
    k, classes = len(head), len(ends) - 1
    tail_mass, head_mass, tail_draws = ends[classes - 1], 0.0, 0
    for place in range(k):
        head[place] = weights[place]
        head_mass += weights[place]
    for step in range(len(uniforms)):
        masses[step] = tail_mass + head_mass
        point = uniforms[step] * masses[step]
        if point < tail_mass:
            skipped = 0.0
            for hole in range(tail_draws):
                skipped += widths[hole] * (holes[hole] <= point)
            part = int((point + skipped) * density) if density else 0
            drawn = guide[min(part, len(guide) - 1)]
            while ends[drawn] <= point + skipped and drawn < classes:
                drawn += 1
            if drawn < classes:
                width = weights[k + drawn]
                for hole in range(tail_draws):
                    holes[hole] -= width * (holes[hole] > point)
                holes[tail_draws], widths[tail_draws] = ends[drawn] - width - skipped, width
                tail_draws += 1
                tail_mass = max(tail_mass - width, 0.0)
                actions[step] = k + drawn
                continue
        point, end, drawn = max(point - tail_mass, 0.0), 0.0, 0
        for place in range(k - 1):
            end += head[place]
            drawn += end <= point
        head[drawn], head_mass, actions[step] = 0.0, 0.0, drawn
        for place in range(k):
            head_mass += head[place]
    if len(uniforms) < k:
        masses[k - 1] = tail_mass + head_mass


@_step
def _hit_chance(hazard: float, steps: int) -> float:
    """1 - (1 - hazard)^steps by squaring, in a form that keeps a tiny hazard's digits."""
    chance = 0.0
    while steps:
        if steps & 1:
            chance += hazard * (1 - chance)
        hazard *= 2 - hazard
        steps >>= 1
    return chance


@_step
def _learnable_reward(
    weight: float, masses: Array, baseline: int, hazards: Array, survival: Array, advantages: Array, pressures: Array
) -> float:
    k, alive = len(masses), 1.0
    for state in range(k):
        share = 1 / (weight + masses[state])
        hazards[state], survival[state] = weight * share, alive
        alive *= masses[state] * share
    future_return = 0.0
    pressures[k - 1] = alive * hazards[k - 1]
    for state in range(k - 1, 0, -1):
        future_return += hazards[state] * survival[state]
        advantage = future_return
        if baseline != _NONE:
            advantage -= survival[state] * _hit_chance(hazards[state - (baseline == _UNBIASED)], k - state)
        advantages[state - 1] = advantage
        pressures[state - 1] = advantage + alive * hazards[state - 1]
    return future_return + hazards[0]


@_step
def _deterministic_reward(
    weight: float, slot: int, actions: Array, masses: Array, baseline: int, advantages: Array, pressures: Array
) -> float:
    k = hit_step = len(masses)
    for step in range(k):
        if actions[step] == slot:
            hit_step = step
    episode_return = 1.0 if hit_step < k else 0.0
    for step in range(k):
        advantage = episode_return
        if baseline == _UNBIASED:
            advantage -= _hit_chance(min(weight / masses[step], 1.0), k - step)
        advantages[step] = pressures[step] = advantage if step <= hit_step else 0.0
    return episode_return


@njit(cache=True, nogil=True, error_model="numpy")
def _rows(
    all_weights: Array,
    label_weights: Array,
    label_slots: Array,
    uniforms: Array,
    returns: Array,
    gradients: Array,
    k: int,
    learnable: bool,
    baseline: int,
    start: int,
    stop: int,
) -> None:
    classes, draws = all_weights.shape[1] - k, uniforms.shape[2]
    ends, guide = np.empty(classes + 1), np.empty(2 * classes, np.intp)
    actions = np.empty(k, np.intp)
    head, holes, widths, masses, paid = np.empty(k), np.empty(k), np.empty(k), np.empty(k), np.empty(k)
    hazards, survival, advantages, pressures = np.empty(k), np.empty(k), np.empty(k), np.empty(k)
    for sample in range(start, stop):
        weights, gradient, weight = all_weights[sample], gradients[sample], label_weights[sample]
        density = _index_tail(weights[k:], ends, guide)
        tail_rate = 0.0
        for trajectory in range(uniforms.shape[1]):
            _draw(weights, ends, guide, density, uniforms[sample, trajectory], head, holes, widths, actions, masses)
            if learnable:
                earned = _learnable_reward(weight, masses, baseline, hazards, survival, advantages, pressures)
            else:
                slot = label_slots[sample]
                earned = _deterministic_reward(weight, slot, actions, masses, baseline, advantages, pressures)
            returns[sample] += earned

            rate = 0.0
            for state in range(k):
                rate += pressures[state] / masses[state]
                paid[state] = rate
            tail_rate += rate
            for step in range(draws):
                drawn = actions[step]
                gradient[drawn] += advantages[step] - weights[drawn] * (paid[step] - rate * (drawn >= k))
            for place in range(k):
                gradient[place] -= head[place] * rate
        for slot in range(k, k + classes):
            gradient[slot] -= weights[slot] * tail_rate
