"""k-means, and two scores of a clustering against the classes."""

import torch
from torch import Tensor

from seqdraw.metrics.search import nearest


def kmeans(points: Tensor, centres: Tensor, iterations: int = 20) -> tuple[Tensor, Tensor]:
    """Lloyd's algorithm from the given centres. Returns each point's cluster and the final centres.

    A point whose centre stood still can only leave for one that moved, so only those are searched.
    That changes no result, and most centres soon stand still.
    """
    scores, clusters = nearest(points, centres)
    for _ in range(iterations):
        updated = _means(points, clusters, scores, centres)
        moved = (updated != centres).any(1)
        centres = updated
        if not moved.any():
            break
        unsettled = moved[clusters]
        rows = unsettled.nonzero()[:, 0]
        if len(rows):
            scores[rows], clusters[rows] = nearest(points[rows], centres)
        rows = (~unsettled).nonzero()[:, 0]
        if len(rows):
            candidates = moved.nonzero()[:, 0]
            rival_scores, rivals = nearest(points[rows], centres[candidates])
            clusters[rows] = torch.where(rival_scores > scores[rows], candidates[rivals], clusters[rows])
            scores[rows] = torch.maximum(rival_scores, scores[rows])
    return clusters, centres


def _means(points: Tensor, clusters: Tensor, scores: Tensor, centres: Tensor) -> Tensor:
    """An empty cluster restarts at one of the points that are farthest from their centres."""
    sizes = torch.bincount(clusters, minlength=len(centres))
    # Unlike index_add_, this sums in a fixed order on a GPU, so an unchanged cluster keeps its bits.
    if points.is_cuda:
        sums = torch.zeros_like(centres).index_put_((clusters,), points, accumulate=True)
    else:
        sums = torch.zeros_like(centres).index_add_(0, clusters, points)
    means = sums / sizes.clamp_min(1)[:, None]
    empty = (sizes == 0).nonzero()[:, 0]
    if len(empty):
        means[empty] = points[(points.square().sum(1) / 2 - scores).topk(len(empty)).indices]
    return means


def _group_sizes(labels: Tensor, clusters: Tensor) -> tuple[Tensor, ...]:
    """Sizes of the classes, of the clusters, and of their overlaps that are not empty."""
    _, labels, class_sizes = labels.unique(return_inverse=True, return_counts=True)
    _, clusters, cluster_sizes = clusters.unique(return_inverse=True, return_counts=True)
    _, overlaps = (labels * len(cluster_sizes) + clusters).unique(return_counts=True)
    return tuple(sizes.cpu().double() for sizes in (class_sizes, cluster_sizes, overlaps))


def normalized_mutual_information(labels: Tensor, clusters: Tensor) -> float:
    """Mutual information over the arithmetic mean of the two entropies, in percent."""
    of_classes, of_clusters, joint = (
        float(torch.special.entr(sizes / len(labels)).sum()) for sizes in _group_sizes(labels, clusters)
    )
    both = of_classes + of_clusters
    return 200 * max(both - joint, 0) / both if both else 100.0


def pairwise_f1(labels: Tensor, clusters: Tensor) -> float:
    """F1 of "same cluster" as a guess of "same class", over all pairs, in percent."""
    same_class, same_cluster, both = (float((sizes * (sizes - 1)).sum()) for sizes in _group_sizes(labels, clusters))
    return 200 * both / (same_class + same_cluster) if both else 0.0
