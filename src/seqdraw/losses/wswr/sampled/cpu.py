"""The paper's two environments as a CPU kernel, with trajectories across SIMD lanes. It follows `portable.py`."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from seqdraw.losses.wswr.lanes import LANES, at_most, double, load, maximum, minimum, store, total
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
    for_row_ranges(kernel, batch, nanoseconds_per_row=3 * classes + uniforms.shape[1] * k * (10 + k // 4))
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
def _equal(lanes: Any, value: int) -> Any:
    return at_most(lanes, value) * at_most(value, lanes)


@_step
def _search(tail: Array, ends: Array, guide: Array, density: float, points: Any, found: Array) -> None:
    """Fill three vectors: the class at each lane's point, its width and its end. Past the last class is `len(tail)`."""
    store(found, 0, points)
    store(found, 1, minimum(maximum(points * density, 0.0), len(guide) - 1))
    # Unsigned indices spare the test for a negative one.
    last = np.uintp(len(tail) - 1)
    for lane in range(LANES):
        point, drawn = found[lane], guide[np.uintp(np.intp(found[LANES + lane]))]
        drawn += np.uintp(ends[drawn] <= point)
        while ends[drawn] <= point:
            drawn += np.uintp(1)
        found[lane] = np.intp(drawn)
        found[LANES + lane], found[2 * LANES + lane] = tail[min(drawn, last)], ends[min(drawn, last)]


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
    found: Array,
    actions: Array,
    masses: Array,
) -> None:
    """A trajectory in each lane. `head` is left with the weights that were not drawn."""
    k = len(head) // LANES
    tail, tail_mass = weights[k:], double(ends[-2])
    for place in range(k):
        store(head, place, weights[place])
    for step in range(k):
        head_mass = double(0.0)
        for place in range(k):
            head_mass += load(head, place)
        store(masses, step, tail_mass + head_mass)
        if step * LANES == len(uniforms):
            break
        point = load(uniforms, step) * load(masses, step)
        skipped = end = places = double(0.0)
        for hole in range(step):
            skipped += load(widths, hole) * at_most(load(holes, hole), point)
        # Lanes that fall in the head search for 0, which is quick. So do those with NaN.
        in_tail = 1.0 - at_most(tail_mass, point)
        _search(tail, ends, guide, density, maximum((point + skipped) * in_tail, 0.0), found)
        in_tail *= at_most(load(found, 0), len(tail) - 1)

        into_head = maximum(point - tail_mass, 0.0)
        for place in range(k - 1):
            end += load(head, place)
            places += at_most(end, into_head)
        action = places + in_tail * (load(found, 0) + k - places)
        store(actions, step, action)
        for place in range(k):
            store(head, place, load(head, place) * (1.0 - _equal(action, place)))

        width = load(found, 1) * in_tail
        for hole in range(step):
            store(holes, hole, load(holes, hole) - width * (1.0 - at_most(load(holes, hole), point)))
        store(holes, step, load(found, 2) - width - skipped)
        store(widths, step, width)
        tail_mass = maximum(tail_mass - width, 0.0)


@_step
def _hit_chance(hazard: Any, steps: int) -> Any:
    """1 - (1 - hazard)^steps by squaring, in a form that keeps a tiny hazard's digits."""
    chance = double(0.0)
    while steps:
        if steps & 1:
            chance += hazard * (1.0 - chance)
        hazard *= 2.0 - hazard
        steps >>= 1
    return chance


@_step
def _learnable_reward(
    weight: float, masses: Array, baseline: int, hazards: Array, survival: Array, advantages: Array, state_costs: Array
) -> Any:
    k, alive = len(masses) // LANES, double(1.0)
    for state in range(k):
        share = 1.0 / (load(masses, state) + weight)
        store(hazards, state, share * weight)
        store(survival, state, alive)
        alive *= load(masses, state) * share
    future_return = double(0.0)
    store(state_costs, k - 1, alive * load(hazards, k - 1))
    for state in range(k - 1, 0, -1):
        future_return += load(hazards, state) * load(survival, state)
        advantage = future_return
        if baseline != _NONE:
            advantage -= load(survival, state) * _hit_chance(load(hazards, state - (baseline == _UNBIASED)), k - state)
        store(advantages, state - 1, advantage)
        store(state_costs, state - 1, advantage + alive * load(hazards, state - 1))
    return future_return + load(hazards, 0)


@_step
def _deterministic_reward(
    weight: float, slot: int, actions: Array, masses: Array, baseline: int, advantages: Array
) -> Any:
    k, episode_return, alive = len(actions) // LANES, double(0.0), double(1.0)
    for step in range(k):
        episode_return += _equal(load(actions, step), slot)
    for step in range(k):
        advantage = episode_return
        if baseline == _UNBIASED:
            advantage -= _hit_chance(weight / maximum(load(masses, step), weight), k - step)
        store(advantages, step, advantage * alive)
        alive -= _equal(load(actions, step), slot)
    return episode_return


@njit(cache=True, nogil=True, error_model="numpy")
def _rows(
    all_weights: Array,
    label_weights: Array,
    label_slots: Array,
    all_uniforms: Array,
    returns: Array,
    gradients: Array,
    k: int,
    learnable: bool,
    baseline: int,
    start: int,
    stop: int,
) -> None:
    classes, (m, draws) = all_weights.shape[1] - k, all_uniforms.shape[1:]
    ends, guide = np.empty(classes + 1), np.empty(2 * classes, np.uintp)
    uniforms, found, lane_numbers = np.zeros(draws * LANES), np.empty(3 * LANES), np.arange(1.0, LANES + 1)
    size = k * LANES
    head, holes, widths, masses, paid = np.empty(size), np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    actions, hazards, survival, advantages = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    state_costs = np.empty(size) if learnable else advantages
    for sample in range(start, stop):
        weights, gradient, weight = all_weights[sample], gradients[sample], label_weights[sample]
        density = _index_tail(weights[k:], ends, guide)
        tail_rate = 0.0
        for first in range(0, m, LANES):
            used = min(LANES, m - first)
            for lane in range(used):
                for step in range(draws):
                    uniforms[step * LANES + lane] = all_uniforms[sample, first + lane, step]
            _draw(weights, ends, guide, density, uniforms, head, holes, widths, found, actions, masses)
            if learnable:
                earned = _learnable_reward(weight, masses, baseline, hazards, survival, advantages, state_costs)
            else:
                slot = label_slots[sample]
                earned = _deterministic_reward(weight, slot, actions, masses, baseline, advantages)
            # Spare lanes replay old numbers, and count for nothing.
            counts = at_most(load(lane_numbers, 0), used)
            returns[sample] += total(earned * counts)

            rate = double(0.0)
            for state in range(k):
                rate += load(state_costs, state) / load(masses, state)
                store(paid, state, rate)
            for step in range(draws):
                # A class from the tail pays for every state below, so it is refunded here.
                store(paid, step, load(paid, step) - rate * at_most(k, load(actions, step)))
                for lane in range(used):
                    at = np.uintp(step * LANES + lane)
                    drawn = np.uintp(np.intp(actions[at]))
                    gradient[drawn] += advantages[at] - weights[drawn] * paid[at]
            tail_rate += total(rate * counts)
            for place in range(k):
                gradient[place] -= total(load(head, place) * rate * counts)
        for slot in range(k, k + classes):
            gradient[slot] -= weights[slot] * tail_rate
