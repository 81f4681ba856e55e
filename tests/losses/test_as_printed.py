"""The loss as the paper writes it is tested against enumeration, and the fast versions against it."""

from itertools import permutations

import pytest
import torch

from seqdraw.losses import WSWRLoss
from seqdraw.losses.wswr import as_printed
from seqdraw.losses.wswr.sampled import gumbel, portable
from seqdraw.losses.wswr.sampled.urn import fill_urn
from tests.losses.oracles import enumerated_loss, expected_printed_gradient, log_chances, value_and_gradient

REWARDS = ["learnable", "deterministic"]
BASELINES = ["paper", "unbiased", "none"]
LOGITS, LABEL = torch.tensor([2.0, 1.5, -0.5, 0.3, 0.0, -1.0], dtype=torch.float64), 3


def over_every_trajectory(k, reward, baseline):
    """The value and gradient that infinitely many trajectories would give."""
    learnable = reward == "learnable"
    pool = [i for i in range(len(LOGITS)) if i != LABEL or not learnable]
    orders = list(permutations(pool, k - learnable))
    chances = torch.tensor(
        [float(sum(log_chances(LOGITS, order, pool))) for order in orders], dtype=torch.float64
    ).exp()
    returns = as_printed.learnable_returns if learnable else as_printed.deterministic_returns

    def loss(logits, label):
        return -(chances @ returns(logits.softmax(0), label, torch.tensor(orders, dtype=torch.long), baseline)).log()

    return value_and_gradient(loss, LOGITS, LABEL)


def enumerated(k):
    return value_and_gradient(lambda logits, label: enumerated_loss(logits, label, k), LOGITS, LABEL)


@pytest.mark.parametrize("k", [1, 2, 4])
@pytest.mark.parametrize(
    ("reward", "baseline"), [(r, b) for r in REWARDS for b in BASELINES if (r, b) != ("learnable", "paper")]
)
def test_its_expectation_is_equation_2_and_its_gradient(k, reward, baseline):
    torch.testing.assert_close(over_every_trajectory(k, reward, baseline), enumerated(k), atol=1e-12, rtol=0)


@pytest.mark.parametrize("k", [2, 4])
def test_equation_15_keeps_the_value_and_biases_the_gradient(k):
    (value, gradient), (true_value, true_gradient) = over_every_trajectory(k, "learnable", "paper"), enumerated(k)
    expected = true_value, expected_printed_gradient(LOGITS.clone(), LABEL, k)
    torch.testing.assert_close((value, gradient), expected, atol=1e-12, rtol=0)
    assert (gradient - true_gradient).abs().max() > 1e-2


@pytest.mark.parametrize("reward", REWARDS)
@pytest.mark.parametrize("k", [1, 3])
def test_its_own_draws_converge_to_equation_2(reward, k):
    def loss(logits, label):
        return as_printed.sampled_loss(logits, label, k, 100_000, reward, "unbiased")

    torch.testing.assert_close(value_and_gradient(loss, LOGITS, LABEL), enumerated(k), atol=0.04, rtol=0)


def classes_drawn(backend, logits, target, k, m, learnable):
    """Those that `WSWRLoss` draws from the generator's present state. Shape: (batch, m, draws)."""
    urn, head_classes, _ = fill_urn(logits, target, k, learnable)
    if backend == "gumbel":
        slots = gumbel.draw(urn, m, k - learnable)[0].actions
    else:
        slots, _ = portable.draw(urn, torch.rand(len(logits), m, k - learnable).permute(2, 0, 1))
    class_of_slot = torch.cat([head_classes, torch.arange(logits.shape[1]).expand(len(logits), -1)], dim=1)
    return torch.stack([class_of_slot[row][slots[:, row].T] for row in range(len(logits))])


@pytest.mark.parametrize("backend", ["torch", "numba", "gumbel"])
@pytest.mark.parametrize("reward", REWARDS)
@pytest.mark.parametrize("baseline", BASELINES)
@pytest.mark.parametrize(("classes", "k"), [(7, 2), (100, 5), (30, 20)])
def test_the_fast_versions_equal_it_on_the_same_draws(request, monkeypatch, backend, reward, baseline, classes, k):
    if backend == "gumbel":
        request.getfixturevalue("gpu_formulas")
    m, logits, target = 13, 2 * torch.randn(6, classes, dtype=torch.float64), torch.randint(classes, (6,))
    target[0], target[1] = logits[0].argmax(), logits[1].argmin()
    fast = WSWRLoss(k, m, reward, baseline, backend=backend.replace("gumbel", "torch"), reduction="none")
    with torch.random.fork_rng(devices=[]):
        values, gradients = value_and_gradient(fast, logits, target)
    drawn = classes_drawn(backend, logits, target, k, m, reward == "learnable")

    def printed(row_logits, label):
        return as_printed.sampled_loss(row_logits, label, k, m, reward, baseline)

    for row in range(len(logits)):
        monkeypatch.setattr(torch, "multinomial", lambda *_, actions=drawn[row]: actions)
        expected = value_and_gradient(printed, logits[row], int(target[row]))
        torch.testing.assert_close((values[row], gradients[row]), expected, atol=1e-10, rtol=1e-9)
