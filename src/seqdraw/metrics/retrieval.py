"""Recall@k, NMI and F1 of a set of embeddings, by Euclidean distance."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from seqdraw.errors import UserError, check_count
from seqdraw.metrics.clustering import kmeans, normalized_mutual_information, pairwise_f1
from seqdraw.metrics.search import score_blocks


@torch.no_grad()
def retrieval_metrics(
    embeddings: Tensor, labels: Tensor, ks: Sequence[int] = (1, 2, 4, 8), seed: int = 0
) -> dict[str, float]:
    """`recall@k` for each k, `nmi` and `f1`, in percent. `seed` picks the points that k-means starts from."""
    points, labels = _checked(embeddings, labels)
    starts = torch.randperm(len(points), generator=torch.Generator().manual_seed(seed))[: len(labels.unique())]
    with torch.autocast(points.device.type, enabled=False):
        clusters, _ = kmeans(points, points[starts.to(points.device)])
    scores = {"nmi": normalized_mutual_information(labels, clusters), "f1": pairwise_f1(labels, clusters)}
    return recall_at(embeddings, labels, ks) | scores


@torch.no_grad()
def recall_at(embeddings: Tensor, labels: Tensor, ks: Sequence[int]) -> dict[str, float]:
    """The share of queries with their class among the k nearest others. Equal distances go by index."""
    for k in ks:
        check_count("k", k)
    points, labels = _checked(embeddings, labels)
    with torch.autocast(points.device.type, enabled=False):
        ranks = _first_match_ranks(points, labels)
    return {f"recall@{k}": 100 * int((ranks < k).sum()) / len(ranks) for k in ks}


def _first_match_ranks(points: Tensor, labels: Tensor) -> Tensor:
    """How many images come before each query's nearest classmate. Counting needs no sort or top-k."""
    labels, original = labels.sort(stable=True)
    points = points[original]
    first, stop = (torch.searchsorted(labels, labels, right=right).tolist() for right in (False, True))
    ranks = points.new_empty(len(points))
    for rows, scores in score_blocks(points, points):
        scores.diagonal(rows.start).fill_(-math.inf)
        # Sorted by label, all the classmates of a block's queries lie in one band of columns.
        band = slice(first[rows.start], stop[rows.stop - 1])
        classmates = labels[rows, None] == labels[band]
        best, match = scores[:, band].where(classmates, -math.inf).max(1)
        scores[:, band].masked_fill_(classmates, -math.inf)
        signs = scores.sub_(best[:, None]).sign_()
        balance, untied = signs.sum(1), signs.abs_().sum(1)
        nearer = (untied + balance) / 2
        if len(tied := (untied < len(points)).nonzero()[:, 0]):
            nearer[tied] += ((signs[tied] == 0) & (original < original[band][match[tied], None])).sum(1)
        ranks[rows] = nearer.where(best > -math.inf, math.inf)
    return ranks


def _checked(embeddings: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    points = torch.as_tensor(embeddings)
    labels = torch.as_tensor(labels, device=points.device).long()
    if points.ndim != 2 or labels.shape != points.shape[:1] or len(points) < 2:
        raise UserError(
            f"Got embeddings {tuple(points.shape)} and labels {tuple(labels.shape)}. "
            "Pass (images, dimensions) and (images,), for two images or more."
        )
    points = points if points.dtype == torch.float64 else points.float()
    if not points.isfinite().all():
        raise UserError("The embeddings hold NaN or infinity. Check the network for divergence.")
    # Centring keeps distances and spares digits. A median is one of the values, so equal distances stay equal.
    return points - points[:: len(points) // 256 + 1].median(0).values, labels
