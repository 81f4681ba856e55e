"""The averaged loss is the mean of the drawn one: against every possible draw, and against many real ones."""

from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from seqdraw.data.batching import BalancedBatches
from seqdraw.errors import UserError
from seqdraw.losses import ContrastiveLoss, MarginLoss, TripletLoss
from seqdraw.losses.metric import triplet_distances
from seqdraw.runs.name import identity
from seqdraw.samplers import (
    ASRSampler,
    DistanceWeightedSampler,
    RandomSampler,
    SemihardSampler,
    SoftHardSampler,
    TripletSampler,
)
from seqdraw.tasks.retrieval import Retrieval
from seqdraw.tasks.task import make_task
from tests.running import planned

SAMPLERS = {
    "random": RandomSampler,
    "semihard": lambda: SemihardSampler(0.4),
    "distance": DistanceWeightedSampler,
    "soft_hard": lambda: SoftHardSampler(3),
    "asr": lambda: ASRSampler("frozen"),
    "pads": lambda: ASRSampler("frozen", same_class_negatives=True, anchor_as_positive=True),
}
LOSSES = {
    "contrastive": ContrastiveLoss,
    "triplet": TripletLoss,
    "squared": lambda **options: TripletLoss(squared=True, **options),
    "margin": lambda **options: MarginLoss(4, beta=1.0, **options),
}


def batch(labels, dtype=torch.float32):
    return F.normalize(torch.randn(len(labels), 3, dtype=dtype)).requires_grad_(), torch.tensor(labels)


def with_gradients(value, points, loss):
    gradients = torch.autograd.grad(value.sum(), [points, *loss.parameters()])
    return torch.cat([one.flatten().double() for one in (value.detach(), *gradients)])


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("name", LOSSES)
def test_it_is_the_weighted_sum_over_every_way_to_draw_a_batch(name, reduction):
    """The margin loss's mean divides by a count that is itself drawn."""
    (points, labels), loss = batch([0, 0, 1, 1, 2], torch.float64), LOSSES[name](reduction=reduction)
    weights = (-3 * torch.cdist(points, points).detach()).exp() * (labels[:, None] != labels)
    weights /= weights.sum(1, keepdim=True)
    anchors, positives, valid = torch.arange(5), torch.tensor([1, 0, 3, 2, 4]), torch.arange(5) < 4
    every = [torch.tensor([*one, 0]) for one in product([2, 3, 4], [2, 3, 4], [0, 1, 4], [0, 1, 4])]
    expected = sum(
        weights[anchors, drawn][valid].prod() * loss(points, labels, (anchors, positives, drawn), valid)
        for drawn in every
    )
    averaged = loss(points, labels, SoftHardSampler(3).odds(points, labels))
    torch.testing.assert_close(*(with_gradients(one, points, loss) for one in (averaged, expected)), rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", SAMPLERS)
def test_it_is_the_mean_of_many_draws_in_value_and_gradient(name):
    (points, labels), sampler = batch([0, 1, 2, 0, 1, 0, 1, 0, 2, 3]), SAMPLERS[name]()
    draws, odds = [sampler.draw(points, labels) for _ in range(600)], sampler.odds(points, labels, 4)
    for loss in (LOSSES[kind]() for kind in ("contrastive", "triplet", "margin")):
        groups = [sum(loss(points, labels, one[:3], one.valid) for one in draws[at::30]) / 20 for at in range(30)]
        drawn = torch.stack([with_gradients(value, points, loss) for value in groups])
        averaged = with_gradients(loss(points, labels, odds), points, loss)
        # Within five standard errors, and the floor is for triplets too rare to have been drawn.
        assert ((averaged - drawn.mean(0)).abs() <= 5 * drawn.std(0) / 30**0.5 + 1e-3).all()
        assert averaged.norm() > 0.1


def test_the_margin_losss_mean_holds_at_a_real_batch_size():
    (points, labels), loss, sampler = batch([*range(56)] * 2), MarginLoss(beta=1.2), DistanceWeightedSampler()
    drawn = torch.stack([loss(points, labels, sampler(points, labels)).detach() for _ in range(400)])
    assert abs(loss(points, labels, sampler.odds(points, labels, 2)) - drawn.mean()) < 4 * drawn.std() / 20


@pytest.mark.parametrize("labels", [[], [0], [0, 0, 0], [0, 1, 2]])
@pytest.mark.parametrize("name", ["triplet", "margin"])
def test_a_batch_with_no_triplet_has_no_loss(labels, name):
    (points, labels), loss = batch(labels), LOSSES[name]()
    assert not with_gradients(loss(points, labels, SemihardSampler().odds(points, labels)), points, loss).any()


def test_equal_points_have_a_bounded_gradient():
    points, labels = batch([0, 0, 1, 1] * 8)
    twins = points[:2].repeat(16, 1)
    value = TripletLoss()(twins, labels, SoftHardSampler().odds(twins, labels))
    assert torch.autograd.grad(value, twins)[0].norm(dim=1).max() < 1


def test_its_shapes_follow_images_per_class_and_too_low_a_count_is_refused():
    points, labels = batch([0, 0, 0, 1, 1])
    assert RandomSampler().odds(points, labels, 3).chances.shape == (5, 2, 5)
    with pytest.raises(RuntimeError, match="more images than images_per_class"):
        RandomSampler().odds(points, labels, 2)


def test_asr_counts_the_draws_that_it_would_have_made():
    (points, labels), drawing, averaging = batch([*range(8)] * 2), ASRSampler("frozen"), ASRSampler("frozen")
    for _ in range(500):
        drawing.draw(points, labels)
    averaging.odds(points, labels)
    drawn, expected = (torch.tensor(one.update(points, labels)["drawn"]) for one in (drawing, averaging))
    torch.testing.assert_close(drawn / 500, expected, rtol=0, atol=0.2)


@given(st.lists(st.integers(2, 30), min_size=2, max_size=12), st.integers(4, 40), st.integers(2, 4))
def test_no_batch_has_more_of_a_class_than_is_planned_for(sizes, batch_size, per_class):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    batches = BalancedBatches(labels, batch_size, per_class, steps=10)
    found = max(np.bincount(labels[one]).max() for one in batches.epoch(np.random.RandomState(0)))
    assert found <= batches.most_of_a_class()


class Nearer(TripletSampler):
    def log_weights(self, distances, positive_distances, candidates, dimensions):
        return -10 * distances


class OwnAverage(Nearer):
    def __init__(self, average):
        super().__init__()
        self.average = average


class OwnDraw(Nearer):
    def draw(self, embeddings, labels):
        return super().draw(embeddings.flip(0), labels)


def task_with(sampler, *overrides):
    own = ["loss=triplet", "sampler=random", f"sampler._target_={__name__}.{sampler}", "sampler.average=true"]
    return make_task(planned("dataset=demo", *own, *overrides)[0])


def test_a_users_sampler_averages_too_unless_the_key_is_its_own():
    assert isinstance(task := task_with("Nearer"), Retrieval) and task.averages_draws
    assert not (task := task_with("OwnAverage")).averages_draws and task.sampler.average is True


def test_what_cannot_be_averaged_is_refused():
    with pytest.raises(UserError, match="draws in its own way"):
        task_with("OwnDraw")
    with pytest.raises(UserError, match="loss=supcon cannot average"):
        planned("dataset=demo", "loss=supcon", "sampler=soft_hard")
    with pytest.raises(UserError, match="takes drawn triplets"):
        triplet_distances(torch.eye(2), RandomSampler().odds(torch.eye(2), torch.arange(2)))


def test_averaging_makes_another_run_that_is_not_the_papers():
    drawn, averaged = planned("dataset=cub", "sampler=distance", "sampler.average=false,true")
    assert [identity(config, "")["sampler.average"] for config in (drawn, averaged)] == [False, True]
    assert (drawn.protocol, averaged.protocol) == ("paper", "custom")
