"""A classifier's further scores, a gallery's and the short lists, against peer libraries and enumeration."""

import csv
import io
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, log_loss, precision_recall_fscore_support
from torchmetrics.functional.classification import multiclass_accuracy, multiclass_calibration_error

from seqdraw import metrics
from seqdraw.errors import UserError
from seqdraw.tasks.class_files import per_class


@pytest.fixture
def scored():
    labels = (torch.rand(900) ** 2 * 12).long()
    return 2 * torch.randn(900, 12) + 3 * F.one_hot(labels), labels


def test_the_scores_are_those_of_scikit_learn_and_torchmetrics(scored):
    logits, labels = scored
    assert metrics.macro_accuracy(*scored) == pytest.approx(100 * balanced_accuracy_score(labels, logits.argmax(1)))
    assert metrics.macro_accuracy(*scored, k=5) == pytest.approx(100 * multiclass_accuracy(*scored, 12, top_k=5).item())
    assert metrics.negative_log_likelihood(*scored) == pytest.approx(log_loss(labels, logits.double().softmax(1)))
    peer = 100 * multiclass_calibration_error(*scored, 12, n_bins=15).item()
    assert metrics.calibration_error(*scored) == pytest.approx(peer, rel=1e-4)


def test_a_class_without_images_is_not_in_the_macro_mean():
    assert metrics.macro_accuracy(torch.eye(4)[[0, 0, 0, 3]], torch.tensor([0, 0, 0, 1])) == 50


def test_the_table_of_classes_is_scikit_learns(scored):
    logits, labels = scored
    table = per_class(logits, labels.numpy(), [1], ["=a", *"bcdefghijkl"], np.arange(12))
    rows = list(csv.DictReader(io.StringIO(table.decode())))
    precision, recall, _, images = precision_recall_fscore_support(labels, logits.argmax(1))
    found = [[float(row[column]) for row in rows] for column in ("precision", "top1", "test_images")]
    np.testing.assert_allclose(found, [100 * precision, 100 * recall, images], atol=1e-3)
    assert rows[0]["class"] == "'=a"


@given(st.integers(0, 2**31), st.integers(4, 40), st.integers(1, 5))
def test_a_gallerys_scores_are_those_of_a_full_sort(seed, images, classes):
    draw = np.random.default_rng(seed)
    points, labels = draw.integers(-3, 4, (images, 2)).astype(float), draw.integers(classes, size=images)  # With ties.
    queries, gallery = draw.random((2, images)) < 0.6
    queries[0], gallery[1], labels[1] = True, True, labels[0]
    first, precisions = [], []
    for query in np.flatnonzero(queries):
        others = [other for other in np.flatnonzero(gallery) if other != query]
        hits = labels[sorted(others, key=lambda other: ((points[other] - points[query]) ** 2).sum())] == labels[query]
        if hits.any():
            first.append(hits.argmax())
            precisions.append(hits[: hits.sum()].mean())
    found = metrics.gallery_metrics(*map(torch.from_numpy, (points, labels, queries, gallery)), ks=[1, 3])
    expected = [100 * np.mean(values) for values in (np.less(first, 1), np.less(first, 3), precisions)]
    assert [found[name] for name in ("recall@1", "recall@3", "r_precision")] == pytest.approx(expected)


@given(st.integers(100, 200), st.integers(1, 99))
def test_a_threshold_covers_as_asked_and_no_more_over_every_choice_of_the_new_image(count, percent):
    scores, covered = torch.randperm(count).double(), 0
    for new in range(count):
        others = torch.cat([scores[:new], scores[new + 1 :]])
        covered += bool(scores[new] >= metrics.conformal_threshold(others, percent / 100))
    assert Fraction(percent, 100) <= Fraction(covered, count) < Fraction(percent, 100) + Fraction(1, count)


@pytest.mark.parametrize(("coverage", "needed"), [(0.9, 9), (0.95, 19), (0.99, 99), (0.97, 33)])
def test_too_few_images_are_refused_with_the_number_needed(coverage, needed):
    assert metrics.conformal_threshold(torch.arange(needed), coverage) == 0
    with pytest.raises(UserError, match=f"needs {needed} validation images, and there are {needed - 1}"):
        metrics.conformal_threshold(torch.arange(needed - 1), coverage)


def test_a_list_is_never_empty_and_has_the_likeliest_first():
    assert metrics.short_lists(torch.tensor([[1.0, 5, 3], [0, 1, 2]]), 3) == [[1, 2], [2]]
