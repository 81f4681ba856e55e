import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score, pair_confusion_matrix, top_k_accuracy_score

from seqdraw.metrics import (
    kmeans,
    label_ranks,
    normalized_mutual_information,
    pairwise_f1,
    recall_at,
    retrieval_metrics,
)

KS = (1, 2, 4, 100)


def brute_force_recall(points, labels):
    order = cdist(points, points).argsort(1, kind="stable")
    others = order[order != np.arange(len(points))[:, None]].reshape(len(points), -1)
    matches = labels.numpy()[others] == labels.numpy()[:, None]
    return {f"recall@{k}": 100 * matches[:, :k].any(1).mean() for k in KS}


def clustered(count, classes, dimensions=16):
    labels = torch.randint(classes, (count,))
    return torch.randn(classes, dimensions)[labels] + torch.randn(count, dimensions), labels


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(0, 4)), min_size=2, max_size=30))
def test_recall_agrees_with_brute_force_among_duplicates_and_ties(rows):
    points, labels = torch.tensor(rows)[:, :2].float(), torch.tensor(rows)[:, 2]
    assert recall_at(points, labels, KS) == pytest.approx(brute_force_recall(points, labels))


def test_recall_agrees_with_brute_force_over_several_blocks(device):
    points, labels = clustered(3100, 400)
    points[:200] = points[200:400]
    assert recall_at(points.to(device) + 5, labels, KS) == pytest.approx(brute_force_recall(points + 5, labels))


@given(st.lists(st.tuples(st.integers(-2, 4), st.integers(0, 6)), min_size=2, max_size=50))
def test_nmi_and_f1_agree_with_scikit_learn(pairs):
    labels, clusters = torch.tensor(pairs).T
    (_, false_positive), (false_negative, true_positive) = pair_confusion_matrix(labels, clusters)
    f1 = 2 * true_positive / max(2 * true_positive + false_positive + false_negative, 1)
    assert pairwise_f1(labels, clusters) == pytest.approx(100 * f1)
    nmi = normalized_mutual_info_score(labels, clusters)
    assert normalized_mutual_information(labels, clusters) == pytest.approx(100 * nmi, abs=1e-9)


@pytest.mark.parametrize(("count", "classes", "repeated_starts"), [(2000, 20, 0), (3000, 500, 0), (1000, 100, 10)])
def test_kmeans_reaches_scikit_learns_inertia(count, classes, repeated_starts, device):
    points, _ = clustered(count, classes)
    starts = points[:classes].clone()
    starts[:repeated_starts] = starts[-1]
    clusters, centres = (tensor.cpu() for tensor in kmeans(points.to(device), starts.to(device)))
    peer = KMeans(classes, init=starts.numpy(), n_init=1, max_iter=20, tol=0).fit(points.numpy())
    assert (points - centres[clusters]).square().sum() == pytest.approx(peer.inertia_, rel=0.02)
    assert (cdist(points, centres).argmin(1) == clusters.numpy()).all()


def test_retrieval_metrics_are_seeded_and_leave_the_default_generator_alone():
    points, labels = clustered(300, 20)
    state = torch.get_rng_state()
    metrics = retrieval_metrics(points, labels)
    assert list(metrics) == ["recall@1", "recall@2", "recall@4", "recall@8", "nmi", "f1"]
    assert metrics == retrieval_metrics(points.numpy(), labels.numpy()) != retrieval_metrics(points, labels, seed=1)
    assert torch.equal(state, torch.get_rng_state())


def test_collapsed_embeddings_score_as_chance_and_nan_is_refused():
    labels = torch.arange(10).repeat(10)
    metrics = retrieval_metrics(torch.ones(100, 4), labels)
    assert metrics["recall@1"] == 9 and metrics["nmi"] == 0
    with pytest.raises(ValueError, match="NaN"):
        retrieval_metrics(torch.full((100, 4), torch.nan), labels)


def test_top_k_accuracy():
    logits, labels = torch.randn(200, 10), torch.arange(10).repeat(20)
    assert (label_ranks(logits, labels) < 3).sum() == top_k_accuracy_score(labels, logits, k=3, normalize=False)
    assert (label_ranks(torch.zeros(200, 10), labels) < 3).sum() == 60
    assert not (label_ranks(logits * torch.nan, labels) < 9).any()
