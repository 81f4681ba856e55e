"""What every sampler shares: each image is an anchor once, with a random positive and one negative."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from seqdraw.errors import UserError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Embeds the held-out images when called, and returns the embeddings and their labels.
Validation = Callable[[], tuple[Tensor, Tensor]]


class Draw(NamedTuple):
    """A triplet per image. Where `valid` is false the anchor has no positive or no negative."""

    anchors: Tensor
    positives: Tensor
    negatives: Tensor
    valid: Tensor


class TripletSampler(nn.Module):
    """Subclasses write `log_weights`. Like dropout, samplers draw from torch's default generator."""

    same_class_negatives = False
    needs_validation = False

    def log_weights(self, distances: Tensor, positive_distances: Tensor, candidates: Tensor, dimensions: int) -> Tensor:
        """Unnormalised log-probabilities of the negatives, (batch, batch). Only `candidates` can be drawn."""
        raise NotImplementedError

    def forward(self, embeddings: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Anchors, positives and negatives: an `indices_tuple` for pytorch-metric-learning."""
        anchors, positives, negatives, valid = self.draw(embeddings, labels)
        return anchors[valid], positives[valid], negatives[valid]

    @torch.no_grad()
    def draw(self, embeddings: Tensor, labels: Tensor) -> Draw:
        """The same with fixed shapes, so that a GPU never waits for the host."""
        if embeddings.ndim != 2 or labels.shape != embeddings.shape[:1]:
            raise UserError(
                f"Got embeddings {tuple(embeddings.shape)} and labels {tuple(labels.shape)}. "
                "Pass (batch, dimensions) and (batch,)."
            )
        labels = labels.to(embeddings.device)
        anchors = torch.arange(len(labels), device=labels.device)
        if len(labels) == 0:
            return Draw(anchors, anchors, anchors, anchors.bool())
        same_class, others = labels[:, None] == labels, anchors[:, None] != anchors
        classmates = same_class & others
        positives = _sample(torch.where(classmates, 0.0, -math.inf))
        candidates = torch.ones_like(others) if self.same_class_negatives else ~same_class

        distances = pairwise_distances(embeddings)
        scores = self.log_weights(distances, distances.gather(1, positives[:, None]), candidates, embeddings.shape[1])
        # Masking comes first, and nothing leaves log space, so no weight can underflow to an empty row.
        negatives = _sample(scores.nan_to_num(nan=0.0, neginf=-1e30).where(candidates, -math.inf))
        drawn = Draw(anchors, positives, negatives, classmates.any(1) & candidates.any(1))
        self._tally(drawn, embeddings, distances, candidates)
        return drawn

    def _tally(self, drawn: Draw, embeddings: Tensor, distances: Tensor, candidates: Tensor) -> None:
        """For a sampler that keeps statistics of its draws."""

    def after_step(self, steps_done: int, total_steps: int, validation: Validation) -> dict[str, Any] | None:
        """Called after each training step. Returns values to log. Set `needs_validation` to call `validation`."""
        return None

    def figures(self) -> dict[str, "Figure"]:
        """Pictures of what the sampler did, by name."""
        return {}

    def summary(self) -> dict[str, float]:
        """Numbers for a run's result, by name."""
        return {}


def pairwise_distances(embeddings: Tensor) -> Tensor:
    points = embeddings.float()
    norms = points.square().sum(1)
    # `out=` keeps autocast from lowering the precision.
    squares = norms[:, None] + norms
    return torch.addmm(squares, points, points.T, alpha=-2, out=squares).clamp_min_(0).sqrt_()


def _sample(log_weights: Tensor) -> Tensor:
    """One index per row, in proportion to the weights, by the Gumbel-max rule."""
    gumbel = torch.rand_like(log_weights).clamp_min_(1e-20).log_().neg_().log_().neg_()
    return gumbel.add_(log_weights - log_weights.amax(1, keepdim=True)).argmax(1)
