"""What the papers fix: their recipes, printed figures and statistics. It imports neither torch nor Hydra."""

from seqdraw.papers.asr.curves import STATISTICS
from seqdraw.papers.recipes import follows_a_paper

__all__ = ["STATISTICS", "follows_a_paper"]
