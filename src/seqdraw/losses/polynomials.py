"""log(e_k / e_(k-1)) for the SVM loss, e_j being the elementary symmetric polynomial of degree j in a row's x.

`by_recurrence` does the least arithmetic. The others have no loop over k: they toss a coin with odds
theta x_i for each class. The chance of j heads is then proportional to theta^j e_j, and is a short Fourier
sum of the coins' characteristic function. With theta chosen so that about k come up, it loses no digits.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.losses.devices import built_once

# Stands for a masked class: it has no weight, but differences with it are not NaN.
ABSENT = -1e30
# A term that matters can be as small as 2^-k of its degree's total, and fp32 ends at 2^-126.
MAX_RECURRENCE_K = 120


def by_recurrence(log_x: Tensor, k: int) -> Tensor:
    """Degree j over a prefix of the classes is a cumulative sum of degree j - 1.

    With the k largest classes in front, dividing degree j by the j-th largest x and by its own total keeps
    every term in range for any logits. Those divisors are constants, and return in log space.
    """
    largest, positions = log_x.topk(k, dim=1)
    ordered = torch.cat([largest, log_x.scatter(1, positions, ABSENT)], dim=1)
    pivots = largest.detach()
    prefixes = ordered.new_ones(len(ordered), ordered.shape[1] + 1)
    for degree in range(k):
        lower = prefixes
        terms = (ordered[:, degree:] - pivots[:, degree, None]).exp() * lower[:, :-1]
        prefixes = terms.cumsum(1)
        if degree < k - 1:
            prefixes = prefixes / prefixes[:, -1:].detach()
    return pivots[:, -1] + (prefixes[:, -1] / lower[:, -1]).log()


def by_fourier_sum(log_x: Tensor, k: int) -> Tensor:
    if log_x.device.type == "mps":  # It has no fp64.
        return by_fourier_sum(log_x.cpu(), k).to(log_x.device)
    circle = _circle(k, log_x.device)
    coins = _toss(log_x.double(), k, circle)
    chances = (coins.modulus[:, None] * (coins.phase[:, None] - circle.turns[:2]).cos()).sum(2) + 0.5
    return (chances.log().diff() - coins.log_theta).squeeze(1).to(log_x.dtype)


def without_each_class(log_x: Tensor, k: int) -> Tensor:
    """The ratio over all classes but c, for every c: (batch, classes)."""
    if log_x.device.type == "mps":
        return without_each_class(log_x.cpu(), k).to(log_x.device)
    padded = F.pad(log_x.double(), (0, 1), value=ABSENT)
    circle = _circle(k, log_x.device)
    # One of the k largest nearly always comes up, so for k among the others it takes k + 1 in all.
    largest = padded.detach().topk(k, dim=1).indices
    for_rest, for_largest = _toss(padded, k, circle), _toss(padded, k + 1, circle)
    for_largest = for_largest._replace(
        heads=for_largest.heads.gather(1, largest),
        squares=for_largest.squares.gather(2, largest[:, None].expand(-1, len(circle.sines), -1)),
    )
    ratios = _leave_one_out(for_rest, circle).scatter(1, largest, _leave_one_out(for_largest, circle))
    return ratios[:, :-1].to(log_x.dtype)


class _Circle(NamedTuple):
    """Frequencies w above 0 and below pi. Those past pi mirror them, and w = 0 adds a constant."""

    sines: Tensor  # (frequencies, 1)
    versines: Tensor  # 1 - cos w, (frequencies, 1)
    turns: Tensor  # j w for j from k - 1 to k + 1, (3, frequencies)
    trials: Tensor  # candidates for log theta, (trials, 1)


@built_once
def _circle(k: int, device: torch.device) -> _Circle:
    # Counts that differ by the number of points look alike. They lie 7 deviations apart, or more.
    frequencies = math.ceil(3.5 * math.sqrt(k) + 4)
    angles = torch.arange(1, frequencies + 1, dtype=torch.float64) * (2 * math.pi / (2 * frequencies + 1))
    turns = torch.arange(k - 1, k + 2)[:, None] * angles
    trials = torch.linspace(0, math.log(k + 1), math.ceil(2 * math.sqrt(k)))
    return _Circle(
        *(part.to(device) for part in (angles.sin()[:, None], 1 - angles.cos()[:, None], turns, trials[:, None]))
    )


class _Coins(NamedTuple):
    log_theta: Tensor  # (batch, 1)
    heads: Tensor  # each coin's chance, (batch, classes)
    squares: Tensor  # the squared modulus of each coin's characteristic function, (batch, frequencies, classes)
    modulus: Tensor  # of the product over the coins, (batch, frequencies)
    phase: Tensor


def _toss(log_x: Tensor, count: int, circle: _Circle) -> _Coins:
    """Coins of which about `count` - 1/2 come up."""
    pivot = log_x.detach().topk(count, dim=1).values[:, -1:]
    log_x = log_x - pivot
    # The best theta lies between 1 and `count` over the mass outside the `count` - 1 largest.
    rough = log_x.detach().float()
    mass = rough.clamp_max(0).exp().sum(1, keepdim=True) - (count - 1)
    trials = circle.trials - mass.log()[:, None]
    misses = ((rough[:, None] + trials).sigmoid().sum(2) - (count - 0.5)).abs()
    log_theta = trials[:, :, 0].gather(1, misses.argmin(1, keepdim=True))

    heads = (log_x + log_theta).sigmoid()
    squares = 1 - (2 * heads * (1 - heads))[:, None] * circle.versines
    phases = torch.atan2(heads[:, None] * circle.sines, 1 - heads[:, None] * circle.versines)
    return _Coins(log_theta - pivot, heads, squares, (squares.log().sum(2) / 2).exp(), phases.sum(2))


def _leave_one_out(coins: _Coins, circle: _Circle) -> Tensor:
    """Dividing by a coin's function is multiplying by its conjugate, over `squares`."""
    waves = coins.modulus[:, None] * (coins.phase[:, None] - circle.turns).cos()
    sums = waves @ coins.squares.reciprocal()
    chances = torch.lerp(sums[:, :2], sums[:, 1:], coins.heads[:, None]) + 0.5
    # Only a class that the other toss serves can round to zero or below.
    return chances.clamp_min(1e-30).log().diff(dim=1).squeeze(1) - coins.log_theta
