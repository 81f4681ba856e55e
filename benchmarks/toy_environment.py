"""An environment for the ASR policy whose best histogram is known: the score is the mass in some bins."""

from typing import Any

from seqdraw.samplers import ASRSampler
from seqdraw.samplers.asr.state import READINGS

TARGETS = {"low": slice(3, 9), "high": slice(22, 28)}


def play(learner: str, target: str, seed: int, updates: int = 150, **options: Any) -> ASRSampler:
    """From a flat histogram, so that the score starts at 0.2."""
    sampler = ASRSampler(learner, init="random", seed=seed, **options)
    for update in range(updates):
        mass = float(sampler.log_histogram.exp()[TARGETS[target]].sum())
        sampler.observe(dict.fromkeys(READINGS, mass), update / updates)
    return sampler
