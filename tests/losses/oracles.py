"""The paper's definitions, by enumeration and autograd in fp64. Nothing here is shared with the library."""

from itertools import permutations

import torch


def value_and_gradient(loss, logits, target):
    logits = logits.detach().clone().requires_grad_()
    value = loss(logits, target)
    return value.detach(), torch.autograd.grad(value.sum(), logits)[0]


def log_chances(logits, order, pool):
    """The log-probability of each draw in `order`."""
    return [
        logits[drawn] - logits[[i for i in pool if i not in order[:t]]].logsumexp(0) for t, drawn in enumerate(order)
    ]


def enumerated_loss(logits, label, k):
    """Equation 2, stopping each sequence at the label."""
    classes = range(len(logits))
    others = [i for i in classes if i != label]
    orders = [(*before, label) for length in range(k) for before in permutations(others, length)]
    return -torch.stack([sum(log_chances(logits, order, classes)) for order in orders]).logsumexp(0)


def expected_printed_gradient(logits, label, k):
    """-E[gradient of J with Equation 15 as the baseline] / J."""
    logits = logits.double().requires_grad_()
    weights = logits.exp()
    others = [i for i in range(len(logits)) if i != label]
    surrogate = total = 0
    for order in permutations(others, k - 1):
        left = [weights[[i for i in others if i not in order[:t]]].sum() for t in range(k)]
        miss = [mass / (mass + weights[label]) for mass in left]
        alive = [torch.stack([torch.ones_like(left[0]), *miss[:t]]).prod() for t in range(k)]
        rewards = [(1 - miss[t]) * alive[t] for t in range(k)]
        log_policy = log_chances(logits, order, others)
        policy_term = sum(
            (sum(rewards[t:]) - (1 - miss[t] ** (k - t)) * alive[t]).detach() * log_policy[t - 1] for t in range(1, k)
        )
        chance = sum(log_policy).exp().detach()
        surrogate = surrogate + chance * (policy_term + sum(rewards))
        total = total + chance * sum(rewards).detach()
    return -torch.autograd.grad(surrogate, logits)[0] / total


def two_level_loss(label_logit, high_logit, highs, low_logit, lows, k):
    """Equation 2 when the other classes have two values: a recursion over how many of each were drawn."""
    label, high, low = label_logit.exp(), high_logit.exp(), low_logit.exp()
    high_drawn = torch.arange(k)
    chance, hit = (high_drawn == 0).double(), 0
    for step in range(k):
        high_mass = (highs - high_drawn).clamp_min(0) * high
        low_mass = (lows - (step - high_drawn)).clamp_min(0) * low
        chance = chance / (label + high_mass + low_mass)
        hit = hit + (chance * label).sum()
        chance = chance * low_mass + (chance * high_mass).roll(1)
    return -hit.log()


def svm_by_log_recurrence(logits, label, k):
    """Berrada et al.'s loss at tau = alpha = 1, adding one class at a time to log e_0, ..., log e_k."""
    log_e = logits.new_tensor([0.0] + [-1e15] * k)
    for log_x in (value / k for index, value in enumerate(logits) if index != label):
        log_e = torch.cat([log_e[:1], torch.logaddexp(log_e[1:], log_e[:-1] + log_x)])
    return torch.logaddexp(logits.new_zeros(()), 1 + log_e[k] - log_e[k - 1] - logits[label] / k)
