"""What the papers fix, as data: their recipes and printed figures. It imports neither torch nor Hydra."""

from seqdraw.papers.recipes import follows_a_paper

__all__ = ["follows_a_paper"]
