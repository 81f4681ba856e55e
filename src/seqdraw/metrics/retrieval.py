"""Recall@k, MAP@R, R-precision, NMI and F1 of a set of embeddings, by Euclidean distance."""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from seqdraw.errors import UserError, check_count
from seqdraw.metrics.clustering import kmeans, normalized_mutual_information, pairwise_f1
from seqdraw.metrics.ranking import Ranking, rank_classmates, rank_in_gallery


@torch.no_grad()
def retrieval_metrics(
    embeddings: Tensor, labels: Tensor, ks: Sequence[int] = (1, 2, 4, 8), seed: int = 0
) -> dict[str, float]:
    """`recall@k` for each k, `nmi`, `f1`, `map@r` and `r_precision`, in percent.

    An image with no classmate is a neighbour, but not a query. `seed` picks the points that k-means starts from.
    """
    points, labels = checked_points(embeddings, labels)
    queries = _ranked_queries(points, labels, ks, precisions=True)
    at_r = {"map@r": _percent(queries.average_precision), "r_precision": _percent(queries.precision)}
    return recalls(queries.first_match, ks) | clustering_scores(points, labels, seed) | at_r


@torch.no_grad()
def gallery_metrics(
    embeddings: Tensor,
    labels: Tensor,
    queries: Tensor,
    gallery: Tensor,
    ks: Sequence[int] = (1, 2, 4, 8),
    seed: int = 0,
) -> dict[str, float]:
    """The same scores, where the images that the mask `queries` marks are searched among those that `gallery` marks.

    An image that is both does not find itself. The clustering scores are of all the images.
    """
    points, labels = checked_points(embeddings, labels)
    for k in ks:
        check_count("k", k)
    asking, offered = (mask.to(points.device).nonzero()[:, 0] for mask in (queries, gallery))
    ranked = _with_classmates(rank_in_gallery(points, labels, asking, offered))
    at_r = {"map@r": _percent(ranked.average_precision), "r_precision": _percent(ranked.precision)}
    return recalls(ranked.first_match, ks) | clustering_scores(points, labels, seed) | at_r


@torch.no_grad()
def recall_at(embeddings: Tensor, labels: Tensor, ks: Sequence[int]) -> dict[str, float]:
    """The share of queries with their class among the k nearest others. Equal distances go by index."""
    return recalls(_ranked_queries(*checked_points(embeddings, labels), ks, precisions=False).first_match, ks)


def recalls(first_match: Tensor, ks: Sequence[int]) -> dict[str, float]:
    return {f"recall@{k}": _percent(first_match < k) for k in ks}


def clustering_scores(points: Tensor, labels: Tensor, seed: int = 0) -> dict[str, float]:
    starts = torch.randperm(len(points), generator=torch.Generator().manual_seed(seed))[: len(labels.unique())]
    with torch.autocast(points.device.type, enabled=False):
        clusters, _ = kmeans(points, points[starts.to(points.device)])
    return {"nmi": normalized_mutual_information(labels, clusters), "f1": pairwise_f1(labels, clusters)}


def _ranked_queries(points: Tensor, labels: Tensor, ks: Sequence[int], precisions: bool) -> Ranking:
    for k in ks:
        check_count("k", k)
    return _with_classmates(rank_classmates(points, labels, precisions))


def _with_classmates(ranking: Ranking) -> Ranking:
    has_classmate = ranking.first_match.isfinite()
    if not has_classmate.any():
        warnings.warn("No image has a classmate, so every retrieval score is 0. Use two images a class.", stacklevel=2)
    return Ranking(*(column[has_classmate] for column in ranking))


def _percent(values: Tensor) -> float:
    return 100 * float(values.cpu().double().sum()) / max(len(values), 1)


def checked_points(embeddings: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Finite, centred points in fp32 or fp64, and their labels on the same device."""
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
