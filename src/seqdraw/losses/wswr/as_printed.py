"""The sampled WSWR loss as Feng et al. write it, for one sample and in plain autograd. Read it beside the paper.

Training uses `WSWRLoss`, which computes the same for a batch, faster and at any range of logits, and is tested against
this file. `p` has the n class probabilities, `y` is the label, and `actions` has a row for each of m trajectories.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad


def sampled_loss(
    logits: Tensor, y: int, k: int = 5, m: int = 100, reward: str = "learnable", baseline: str = "paper"
) -> Tensor:
    """Estimates the loss -log J (Eq. 2), where J is the chance that y comes up in k draws (Eq. 3)."""
    p = logits.double().softmax(0)
    # `multinomial` draws without replacement, which is Eq. 1.
    if reward == "learnable":
        others = p.index_fill(0, torch.tensor(y), 0)
        actions = torch.multinomial(others.expand(m, -1), k)[:, : k - 1]
        j = learnable_returns(p, y, actions, baseline).mean()
    else:
        actions = torch.multinomial(p.expand(m, -1), k)
        j = deterministic_returns(p, y, actions, baseline).mean()
        j = j.clamp_min(0.5 / m)  # Ours: a label that is never drawn counts as half a hit, so the loss is finite.
    return -j.log()  # Autograd gives Eq. 4: -grad J / J, both from the same trajectories.


def learnable_returns(p: Tensor, y: int, actions: Tensor, baseline: str) -> Tensor:
    """Section 4.3: k - 1 draws among the other classes. The result's mean estimates J, and its gradient grad J."""
    k = actions.shape[1] + 1
    mass = mass_in_states(p.index_fill(0, torch.tensor(y), 0), actions)
    log_policy = (p[actions] / mass[:, :-1]).log()
    hit, miss = p[y] / (p[y] + mass), mass / (p[y] + mass)
    # The product in Eqs. 9 and 15. Its state is j - 1, where the paper misprints t - 1.
    missed_so_far = pad(miss[:, :-1].cumprod(1), (1, 0), value=1)
    rewards = hit * missed_so_far  # Eq. 9. Column 0 is R_0 = p_y.

    advantages = future_returns(rewards)[:, 1:]
    if baseline != "none":
        # Eq. 15 uses the state after action t, which biases the gradient. "unbiased" uses the state before it.
        state_miss = miss[:, 1:] if baseline == "paper" else miss[:, :-1]
        t = torch.arange(1, k)
        advantages = advantages - (1 - state_miss ** (k - t)) * missed_so_far[:, 1:]  # Eq. 15

    policy_term = (advantages.detach() * log_policy).sum(1)  # Eq. 12: the rewards are held constant.
    reward_term = rewards.sum(1)  # Its value is Eqs. 8 and 10, and its gradient Eqs. 13 and 14, with R_0 counted once.
    return gradient_only(policy_term) + reward_term  # Eq. 11


def deterministic_returns(p: Tensor, y: int, actions: Tensor, baseline: str) -> Tensor:
    """Section 4.2: k draws among all classes. The result's mean estimates J, and its gradient grad J."""
    k = actions.shape[1]
    mass = mass_in_states(p, actions)[:, :-1]
    log_policy = (p[actions] / mass).log()
    rewards = (actions == y).double()  # Eq. 5

    advantages = future_returns(rewards)
    if baseline == "unbiased":  # Ours: the paper has no baseline for this reward.
        t = torch.arange(1, k + 1)
        y_is_left = rewards.cumsum(1) - rewards == 0
        advantages = advantages - (1 - (1 - p[y] / mass) ** (k - t + 1)).where(y_is_left, 0)

    policy_term = (advantages.detach() * log_policy).sum(1)  # Eq. 7
    return gradient_only(policy_term) + rewards.sum(1)  # Eq. 6


def mass_in_states(p: Tensor, actions: Tensor) -> Tensor:
    """Column t is the sum of p over the state S_t, which holds the classes that are left after t draws."""
    is_drawn = pad(one_hot(actions, len(p)).cumsum(1), (0, 0, 1, 0))
    return (p * (1 - is_drawn)).sum(2)


def future_returns(rewards: Tensor) -> Tensor:
    """Column t is the sum of the rewards from step t on, as in Eqs. 7 and 12."""
    return rewards.flip(1).cumsum(1).flip(1)


def gradient_only(term: Tensor) -> Tensor:
    """Has the gradient of `term`, and the value zero."""
    return term - term.detach()
