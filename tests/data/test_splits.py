import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from seqdraw.data import hold_out
from seqdraw.data.batching import BalancedBatches, in_batches
from seqdraw.data.images import Split
from seqdraw.data.noise import noisy_labels
from seqdraw.streams import stream

SIZES = st.lists(st.integers(2, 40), min_size=2, max_size=12)
SHARES = st.floats(0.01, 1)


def labels_of(sizes):
    return stream(0).permutation(np.arange(len(sizes)).repeat(sizes))


@given(SIZES, SHARES, SHARES)
def test_subsets_are_balanced_and_nested(sizes, one, other):
    labels = labels_of(sizes)
    small, large = (hold_out.balanced_subset(labels, share, 0) for share in sorted((one, other)))
    assert set(small) <= set(large)
    assert (abs(np.bincount(labels[large]) - np.maximum(max(one, other) * np.array(sizes), 1)) <= 0.5 + 1e-6).all()


@given(SIZES, st.floats(0.01, 0.9))
def test_a_hold_out_divides_the_images_and_leaves_pairs(sizes, share):
    whole = Split(np.arange(sum(sizes)), labels_of(sizes))
    rest, held = hold_out.hold_out_images(whole, share, 0, "validation", minimum=2)
    assert sorted([*rest.images, *held.images]) == whole.images.tolist()
    assert np.bincount(rest.labels).min() >= 2 and 1 not in np.bincount(held.labels)
    rest, held = hold_out.hold_out_classes(whole, share, 0)
    assert len(rest) + len(held) == len(whole) and not set(rest.labels) & set(held.labels)


@pytest.mark.parametrize(("groups", "rate", "wrong"), [(20, 0, 0), (20, 0.5, 0.4), (20, 1, 0.8), (1, 0.5, 0.495)])
def test_noise_stays_in_its_group_at_its_rate(groups, rate, wrong):
    labels, group_of = np.arange(100).repeat(500), np.arange(100) % groups
    noisy = noisy_labels(labels, group_of, rate, 0)
    assert (group_of[noisy] == group_of[labels]).all()
    assert (noisy != labels).mean() == pytest.approx(wrong, abs=0.01)
    assert chisquare(np.bincount(noisy)).pvalue > 1e-3
    assert np.array_equal(noisy, noisy_labels(labels, group_of, rate, 1)) == (rate == 0)


@given(st.integers(2, 60), st.integers(2, 20))
def test_batches_hold_every_image_once_and_never_one_alone(count, size):
    batches = in_batches(np.arange(count), size)
    assert np.concatenate(batches).tolist() == list(range(count))
    assert min(map(len, batches)) > 1 and {len(batch) for batch in batches[:-1]} <= {size}


@pytest.mark.parametrize(("classes", "per_class", "counts"), [(100, 2, {2}), (98, 4, {4}), (25, 2, {4, 5})])
def test_balanced_batches(classes, per_class, counts):
    labels = labels_of([20] * classes)
    batches = BalancedBatches(labels, 112, per_class).epoch(stream(0))
    assert len(batches) == len(labels) // 112
    for batch in batches:
        assert len(set(batch)) == 112 and set(np.unique(labels[batch], return_counts=True)[1]) == counts
