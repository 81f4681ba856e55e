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


def matches_by_rank(points, labels):
    """Whether each neighbour is a classmate, for the queries that have one."""
    order = cdist(points, points).argsort(1, kind="stable")
    others = order[order != np.arange(len(points))[:, None]].reshape(len(points), -1)
    matches = labels.numpy()[others] == labels.numpy()[:, None]
    return matches[matches.any(1)]


def brute_force_recall(points, labels):
    matches = matches_by_rank(points, labels)
    return {f"recall@{k}": 100 * matches[:, :k].any(1).sum() / max(len(matches), 1) for k in KS}


def brute_force_precisions(points, labels):
    rows = [row[: row.sum()] for row in matches_by_rank(points, labels)]
    averages = [sum(row[: place + 1].mean() for place in row.nonzero()[0]) / len(row) for row in rows]
    return [100 * sum(values) / max(len(rows), 1) for values in (averages, [row.mean() for row in rows])]


def clustered(count, classes, dimensions=16):
    labels = torch.randint(classes, (count,))
    return torch.randn(classes, dimensions)[labels] + torch.randn(count, dimensions), labels


@pytest.mark.filterwarnings("ignore:No image has a classmate")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(0, 4)), min_size=2, max_size=30))
def test_rankings_agree_with_brute_force_among_duplicates_and_ties(rows):
    points, labels = torch.tensor(rows)[:, :2].float(), torch.tensor(rows)[:, 2]
    recalls, metrics = brute_force_recall(points, labels), retrieval_metrics(points, labels, KS)
    assert recall_at(points, labels, KS) == pytest.approx(recalls)
    assert {name: metrics[name] for name in recalls} == pytest.approx(recalls)
    assert [metrics["map@r"], metrics["r_precision"]] == pytest.approx(brute_force_precisions(points, labels))


def test_precisions_break_ties_by_index_over_several_blocks():
    labels = torch.randint(1500, (3100,))
    points = (torch.randint(12, (1500, 3))[labels] + torch.randint(2, (3100, 3))).float()
    metrics = retrieval_metrics(points, labels)
    assert [metrics["map@r"], metrics["r_precision"]] == pytest.approx(brute_force_precisions(points, labels))


@pytest.mark.parametrize(("count", "classes"), [(200, 3), (300, 120), (3100, 1500)])
def test_the_scores_equal_pytorch_metric_learnings(count, classes, device):
    from pytorch_metric_learning.distances import LpDistance
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
    from pytorch_metric_learning.utils.inference import CustomKNN

    names = {"recall@1": "precision_at_1", "map@r": "mean_average_precision_at_r", "r_precision": "r_precision"}
    points, labels = clustered(count, classes)
    search = CustomKNN(LpDistance(normalize_embeddings=False))
    peer = AccuracyCalculator(tuple(names.values()), k="max_bin_count", knn_func=search, device=torch.device("cpu"))
    theirs, ours = peer.get_accuracy(points.double(), labels), retrieval_metrics(points.double().to(device), labels)
    assert [ours[name] for name in names] == pytest.approx([100 * theirs[name] for name in names.values()])


def test_an_image_with_no_classmate_is_a_neighbour_but_not_a_query():
    # The loner at 6 stands between the two of class 1, and the one at 90 is near nobody.
    points, labels = torch.tensor([[0.0], [1], [5], [6], [8], [90]]), torch.tensor([0, 0, 1, 2, 1, 3])
    metrics = retrieval_metrics(points, labels, ks=(1, 2))
    assert [metrics[name] for name in ("recall@1", "recall@2", "map@r", "r_precision")] == [50, 100, 50, 50]
    with pytest.warns(UserWarning, match="No image has a classmate"):
        assert recall_at(points, torch.arange(6), [1]) == {"recall@1": 0}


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
    assert list(metrics) == ["recall@1", "recall@2", "recall@4", "recall@8", "nmi", "f1", "map@r", "r_precision"]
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
