"""Where each query's classmates come among its neighbours. Equal distances go by index."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.metrics.search import best_scores, score_blocks


class Ranking(NamedTuple):
    """An entry for each query. R is the number of its classmates."""

    first_match: Tensor  # how many images come before the nearest classmate; infinity if there is none
    average_precision: Tensor  # over the R nearest
    precision: Tensor  # the share of classmates among the R nearest


def rank_classmates(points: Tensor, labels: Tensor, precisions: bool) -> Ranking:
    """One pass over the distances, in blocks. Without `precisions` it is quicker, and leaves those at zero."""
    labels, original = labels.sort(stable=True)
    points = points[original]
    first, stop = (torch.searchsorted(labels, labels, right=right) for right in (False, True))
    classmates, first_of, stop_of = stop - first - 1, first.tolist(), stop.tolist()
    ranking = Ranking(*points.new_zeros(3, len(points)))
    with torch.autocast(points.device.type, enabled=False):
        for rows, scores in score_blocks(points, points):
            scores.diagonal(rows.start).fill_(-math.inf)
            if precisions:
                nearest = _nearest(scores, int(classmates[rows].max()), original)
                matches = labels[nearest] == labels[rows, None]
                ranking.average_precision[rows], ranking.precision[rows] = _precisions(matches, classmates[rows])
            # Sorted by label, all the classmates of a block's queries lie in one band of columns.
            band = slice(first_of[rows.start], stop_of[rows.stop - 1])
            ranking.first_match[rows] = _first_match(scores, band, labels[rows, None] == labels[band], original)
    return ranking


def rank_in_gallery(points: Tensor, labels: Tensor, queries: Tensor, gallery: Tensor) -> Ranking:
    """`queries` and `gallery` are rising indices, and may overlap."""
    ranking = Ranking(*points.new_zeros(3, len(queries)))
    with torch.autocast(points.device.type, enabled=False):
        for rows, scores in score_blocks(points[queries], points[gallery]):
            is_itself = queries[rows, None] == gallery
            scores.masked_fill_(is_itself, -math.inf)
            same_class = (labels[queries[rows], None] == labels[gallery]) & ~is_itself
            classmates = same_class.sum(1)
            nearest = _nearest(F.pad(scores, (0, 1), value=-math.inf), int(classmates.max()), _places(gallery))
            precisions = _precisions(same_class.gather(1, nearest), classmates)
            ranking.average_precision[rows], ranking.precision[rows] = precisions
            ranking.first_match[rows] = _first_match(scores, slice(None), same_class, gallery)
    return ranking


def _places(gallery: Tensor) -> Tensor:
    """With one more, for the column that lets a query's classmates be the whole gallery."""
    return torch.arange(len(gallery) + 1, device=gallery.device)


def _nearest(scores: Tensor, count: int, original: Tensor) -> Tensor:
    values, columns = best_scores(scores, count + 1)
    # A top-k orders equal scores as it likes, so the few rows that have any are sorted in full.
    tied = (values[:, 1:] == values[:, :-1]).any(1).nonzero()[:, 0]
    if len(tied):
        by_index = original.argsort()
        columns[tied] = by_index[scores[tied][:, by_index].argsort(dim=1, descending=True, stable=True)[:, : count + 1]]
    return columns[:, :count]


def _precisions(matches: Tensor, classmates: Tensor) -> tuple[Tensor, Tensor]:
    places = torch.arange(1, matches.shape[1] + 1, device=matches.device)
    matches, divisor = matches & (places <= classmates[:, None]), classmates.clamp_min(1)
    return (matches * matches.cumsum(1) / places).sum(1) / divisor, matches.sum(1) / divisor


def _first_match(scores: Tensor, band: slice, same_class: Tensor, original: Tensor) -> Tensor:
    """Counting needs no sort or top-k. Overwrites `scores`."""
    best, match = scores[:, band].where(same_class, -math.inf).max(1)
    scores[:, band].masked_fill_(same_class, -math.inf)
    signs = scores.sub_(best[:, None]).sign_()
    balance, untied = signs.sum(1), signs.abs_().sum(1)
    nearer = (untied + balance) / 2
    tied = (untied < len(original)).nonzero()[:, 0]
    if len(tied):
        nearer[tied] += ((signs[tied] == 0) & (original < original[band][match[tied], None])).sum(1)
    return nearer.where(best > -math.inf, math.inf)
