"""Samplers serve where the miners of pytorch-metric-learning do."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytorch_metric_learning import losses
from pytorch_metric_learning.utils.distributed import DistributedMinerWrapper

from seqdraw.samplers import ASRSampler, DistanceWeightedSampler, RandomSampler
from tests.samplers.test_draws import CENTRES, DISTANCES, SAMPLERS, around_the_anchor, assert_fits


def batch(classes=6):
    return F.normalize(torch.randn(2 * classes, 8)), torch.arange(classes).repeat(2)


@pytest.mark.parametrize("make", SAMPLERS)
def test_in_cross_batch_memory_every_anchor_keeps_a_true_triplet(make):
    seen = []

    class Recording(losses.TripletMarginLoss):
        def forward(self, embeddings, labels, triplets, memory, memory_labels):
            seen.append((labels, triplets, memory_labels.clone()))
            return super().forward(embeddings, labels, triplets, memory, memory_labels)

    Recording.__name__ = "TripletMarginLoss"  # CrossBatchMemory goes by the name.
    loss = losses.CrossBatchMemory(Recording(margin=1), embedding_size=8, memory_size=30, miner=make())
    for _ in range(4):
        points, labels = batch()
        assert torch.autograd.grad(loss(points.requires_grad_(), labels), points)[0].any()
    for labels, (anchors, positives, negatives), memory_labels in seen:
        assert anchors.tolist() == list(range(12))
        assert (memory_labels[positives] == labels).all() and (memory_labels[negatives] != labels).all()
    assert seen[-1][1][2].max() >= 12


def test_negatives_from_a_reference_set_follow_the_histogram():
    points, labels = around_the_anchor(DISTANCES)
    sampler = ASRSampler(init="uniform_low")
    _, positives, negatives = sampler(points[:1].expand(3000, -1), labels[:1].expand(3000), points, labels)
    assert (positives == 1).all()
    bins = abs(DISTANCES[:, None] - CENTRES).argmin(1)
    assert_fits(np.bincount(negatives - 2, minlength=11), abs(CENTRES[bins] - 0.5) <= 0.2)


def test_reference_sets_that_give_no_triplet_or_do_not_fit():
    (points, labels), sampler = batch(), RandomSampler()
    assert len(sampler(points, labels, points[:0], labels[:0])[0]) == 0
    assert len(sampler(points, labels, points.clone(), labels + 6)[0]) == sampler.num_triplets == 0
    for references in [(points.clone(), None), (points[:, :4], labels), (points.clone(), labels[:3])]:
        with pytest.raises(ValueError, match=r"Pass|Use"):
            sampler(points, labels, *references)


@pytest.mark.parametrize("loss", [losses.ContrastiveLoss(), losses.MultiSimilarityLoss(), losses.NTXentLoss()])
def test_pair_losses_take_the_triplets(loss):
    (points, labels), sampler = batch(), ASRSampler()
    assert loss(points, labels, sampler(points, labels)) > 0 and sampler.num_triplets == 12


def test_the_distributed_wrapper_takes_a_sampler_as_a_miner(monkeypatch):
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 1)
    (points, labels), sampler = batch(), ASRSampler()
    torch.manual_seed(1)
    expected = sampler(points, labels)
    torch.manual_seed(1)
    torch.testing.assert_close(DistributedMinerWrapper(sampler.as_miner())(points, labels), expected)


@pytest.mark.parametrize("make", [ASRSampler, DistanceWeightedSampler])
def test_rules_for_the_unit_sphere_ignore_lengths(make):
    points, labels = batch(40)
    scaled = points * (1.5 + 20 * torch.rand(80, 1))
    torch.manual_seed(1)
    expected = make()(points, labels), make()(points[:9], labels[:9], points, labels)
    torch.manual_seed(1)
    torch.testing.assert_close((make()(scaled, labels), make()(scaled[:9], labels[:9], scaled, labels)), expected)
