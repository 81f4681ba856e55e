"""Short lists that hold the true class as often as asked: split conformal prediction with one threshold."""

import math
from fractions import Fraction

from torch import Tensor

from seqdraw.errors import UserError


def images_needed(coverage: float) -> int:
    """The fewest validation images that can back this coverage."""
    if not 0 < coverage < 1:
        raise UserError(f"A coverage of {coverage} is out of range. Use a share between 0 and 1, such as 0.95.")
    return math.ceil(1 / _miss_rate(coverage)) - 1


def among_validated(coverage: float, unvalidated: float, images: int) -> float:
    """Returns the coverage that the validated classes need, if every image of the other classes is missed."""
    most = (1 - unvalidated) * images / (images + 1)
    if unvalidated and coverage > most:
        raise UserError(
            f"{unvalidated:.1%} of the images are in classes too small to give a validation image, so {images:,} "
            f"validation images cannot promise a coverage of {coverage}. Ask for under "
            f"{math.floor(1000 * most) / 1000}, or add images of those classes."
        )
    return coverage / (1 - unvalidated)


def conformal_threshold(label_scores: Tensor, coverage: float) -> float:
    """From the score that each validation image's label was given, where higher means likelier.

    A new image from the same source gives its label at least this score with a chance of `coverage` or more.
    """
    needed = images_needed(coverage)
    if len(label_scores) < needed:
        raise UserError(
            f"A coverage of {coverage:.4g} needs {needed:,} validation images, and there are {len(label_scores):,}. "
            "Ask for less, or train with a larger dataset.val_fraction."
        )
    rank = math.floor((len(label_scores) + 1) * _miss_rate(coverage))
    return float(label_scores.kthvalue(rank).values)


def short_lists(scores: Tensor, threshold: float) -> list[list[int]]:
    """For each row, the classes that reach the threshold, the likeliest first. The likeliest is always there."""
    ordered, classes = scores.sort(dim=1, descending=True, stable=True)
    sizes = (ordered >= threshold).sum(1).clamp_min(1)
    return [row[:size].tolist() for row, size in zip(classes, sizes.tolist(), strict=True)]


def _miss_rate(coverage: float) -> Fraction:
    """As it was typed: in floating point, 20 * (1 - 0.9) is under 2."""
    return 1 - Fraction(str(float(coverage)))
