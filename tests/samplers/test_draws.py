import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from seqdraw.samplers import ASRSampler, DistanceWeightedSampler, RandomSampler, SemihardSampler
from seqdraw.samplers.asr.histogram import INITIAL

SAMPLERS = [RandomSampler, SemihardSampler, DistanceWeightedSampler, ASRSampler]
DISTANCES = np.array([0.05, 0.3, 0.45, 0.52, 0.58, 0.66, 0.9, 1.2, 1.33, 1.38, 1.6])
CENTRES = 0.1 + (np.arange(30) + 0.5) * 1.3 / 30


def around_the_anchor(negatives, positive=0.4, dimensions=4, copies=1):
    """`copies` anchors at one point, each of its own class with a positive, and negatives at given distances."""
    distances = torch.tensor([0.0] * copies + [positive] * copies + list(negatives), dtype=torch.float64)
    angles = 2 * torch.asin(distances / 2)
    points = F.pad(torch.stack([angles.cos(), angles.sin()], 1), (0, dimensions - 2)).float()
    return points, torch.tensor([0] * 2 * copies + list(range(1, len(negatives) + 1)))


def assert_fits(counts, weights):
    expected = counts.sum() * np.asarray(weights, float) / np.sum(weights)
    assert counts[expected < 1e-4].sum() == 0
    common = expected >= 5
    assert counts[~common].sum() <= 3 * expected[~common].sum() + 3
    if common.sum() > 1:
        assert chisquare(counts[common], expected[common] * counts[common].sum() / expected[common].sum()).pvalue > 1e-3


def negative_counts(sampler, negatives, **options):
    points, labels = around_the_anchor(negatives, copies=50, **options)
    drawn = torch.cat([sampler(points, labels)[2][:50] for _ in range(120)])
    return np.bincount(drawn - 100, minlength=len(negatives))


def test_random_is_uniform():
    assert_fits(negative_counts(RandomSampler(), DISTANCES), np.ones(11))


def test_semihard_is_uniform_in_the_band_of_its_own_positive():
    points, labels = around_the_anchor(DISTANCES)
    drawn = [SemihardSampler()(points, labels)[2][0] - 2 for _ in range(1500)]
    assert_fits(np.bincount(drawn, minlength=11), (DISTANCES > 0.4) & (DISTANCES < 0.6))


def test_semihard_takes_any_negative_if_the_band_is_empty():
    assert_fits(negative_counts(SemihardSampler(), [0.3, 0.9, 1.5], positive=0.0), np.ones(3))


@pytest.mark.parametrize(
    ("dimensions", "negatives"),
    [(4, DISTANCES), (128, [0.7, 0.704, 0.71, 0.9, 1.5]), (512, [0.7, 0.701, 0.703, 0.9]), (8, [1.45, 1.6, 1.8])],
)
def test_distance_weighting_inverts_the_density(dimensions, negatives):
    d = np.maximum(negatives, 0.5)
    log_weights = -(dimensions - 2) * np.log(d) - (dimensions - 3) / 2 * np.log(1 - d**2 / 4)
    weights = np.exp(log_weights - log_weights.max()) * ((d <= 1.4) | (d.min() > 1.4))
    assert_fits(negative_counts(DistanceWeightedSampler(), negatives, dimensions=dimensions), weights)


@pytest.mark.parametrize(
    ("init", "shape"),
    {
        "uniform_low": abs(CENTRES - 0.5) <= 0.2,
        "uniform_high": abs(CENTRES - 1.5) <= 0.2,
        "normal_low": np.exp(-(((CENTRES - 0.5) / 0.05) ** 2) / 2),
        "normal_high": np.exp(-(((CENTRES - 1.6) / 0.04) ** 2) / 2),
        "distance": CENTRES <= 0.5,
        "random": np.ones(30),
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_asr_follows_its_histogram(init, shape):
    sampler, histogram = ASRSampler(init=init), np.maximum(shape / shape.sum(), math.exp(-34))
    np.testing.assert_allclose(sampler.log_histogram.exp(), histogram, rtol=1e-3)
    assert_fits(negative_counts(sampler, DISTANCES), histogram[abs(DISTANCES[:, None] - CENTRES).argmin(1)])


@pytest.mark.parametrize("init", INITIAL)
def test_asr_draws_when_every_negative_is_in_an_empty_bin(init):
    assert negative_counts(ASRSampler(init=init), [0.98, 0.99]).min() > 2700


def test_positives_are_uniform():
    labels = torch.tensor([0, 0, 0, 0, 1])
    drawn = [RandomSampler()(torch.randn(5, 2), labels)[1][0] for _ in range(900)]
    assert_fits(np.bincount(drawn, minlength=5), [0, 1, 1, 1, 0])


@pytest.mark.parametrize("make", SAMPLERS)
@given(st.lists(st.integers(0, 4), max_size=12), st.sampled_from([0.0, 1.0, 50.0, math.nan]))
def test_every_usable_anchor_gets_one_true_triplet(make, classes, scale):
    labels = torch.tensor(classes, dtype=torch.long)
    anchors, positives, negatives = make()(scale * torch.randn(len(labels), 8), labels)
    assert anchors.tolist() == [i for i, label in enumerate(classes) if 1 < classes.count(label) < len(classes)]
    assert (labels[anchors] == labels[positives]).all() and (anchors != positives).all()
    assert (labels[anchors] != labels[negatives]).all()


def test_same_class_negatives_come_from_the_whole_batch_at_two_images_a_class():
    sampler, labels = ASRSampler(init="random", same_class_negatives=True), torch.tensor([0, 0, 1, 1])
    drawn = [sampler(F.normalize(torch.randn(4, 4)), labels)[2][0] for _ in range(400)]
    assert_fits(np.bincount(drawn, minlength=4), np.ones(4))


@pytest.mark.parametrize("make", SAMPLERS)
def test_autocast_does_not_change_a_draw(make, device):
    points, labels = F.normalize(torch.randn(64, 4, device=device)), torch.arange(8).repeat(8)
    torch.manual_seed(1)
    expected = make()(points, labels)
    torch.manual_seed(1)
    with torch.autocast(device.type, torch.bfloat16):
        torch.testing.assert_close(make()(points, labels), expected)
