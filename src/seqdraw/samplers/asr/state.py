"""What the policy sees of training."""

import torch
from torch import Tensor

from seqdraw.metrics.ranking import rank_classmates
from seqdraw.metrics.retrieval import checked_points, clustering_scores, recalls
from seqdraw.metrics.search import score_blocks
from seqdraw.samplers.asr.histogram import BINS

READINGS = ("recall@1", "recall@2", "recall@4", "recall@8", "nmi", "within", "between")
RECENT = 20
WINDOWS = (2, 8, 16, 32)
FULL_STATE_SIZE = len(READINGS) * (RECENT + len(WINDOWS)) + BINS + 1


@torch.no_grad()
def take_reading(embeddings: Tensor, labels: Tensor) -> dict[str, float]:
    """Validation metrics from 0 to 1, and the mean distances within and between classes."""
    centred, labels = checked_points(embeddings, labels)
    # An image with no classmate counts as a miss here. That scales every reading of a run alike.
    first_match = rank_classmates(centred, labels, precisions=False).first_match
    percentages = recalls(first_match, (1, 2, 4, 8)) | clustering_scores(centred, labels)
    reading = {name: value / 100 for name, value in percentages.items()}
    points = embeddings.float()
    within = everything = 0.0
    for rows, scores in score_blocks(points, points):
        distances = scores.mul_(-2).add_(points[rows].square().sum(1, keepdim=True)).clamp_min_(0).sqrt_()
        distances.diagonal(rows.start).zero_()
        everything += float(distances.sum())
        within += float(distances.mul_(labels[rows, None] == labels).sum())
    same = int(labels.unique(return_counts=True)[1].square().sum())
    pairs_within, pairs_between = max(same - len(labels), 1), max(len(labels) ** 2 - same, 1)
    return reading | {"within": within / pairs_within, "between": (everything - within) / pairs_between}


def full_state(readings: list[dict[str, float]], log_histogram: Tensor, progress: float) -> Tensor:
    """The last readings, their running means, the histogram and the share of training done."""
    table = torch.tensor([[reading[name] for name in READINGS] for reading in readings[-max(WINDOWS) :]])
    recent = torch.cat([table[:1].expand(RECENT, -1), table])[-RECENT:]
    means = torch.stack([table[-window:].mean(0) for window in WINDOWS])
    return torch.cat([recent.flatten(), means.flatten(), log_histogram.exp(), torch.tensor([progress])])
