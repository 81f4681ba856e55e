"""Pictures of an ASR sampler's history."""

from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from seqdraw.samplers.asr.histogram import FARTHEST, NEAREST


def sampling(history: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = {"histogram": "Sampling distribution h", "drawn": "Negatives drawn since the last update"}
    for axes, (name, title) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        counts = np.array([record[name] for record in history])
        shares = counts / counts.sum(1, keepdims=True).clip(min=1e-12)
        extent = (0.5, len(history) + 0.5, NEAREST, FARTHEST)
        image = axes.imshow(
            shares.T, norm=PowerNorm(0.5, 0), interpolation="nearest", origin="lower", aspect="auto", extent=extent
        )
        axes.set(title=title, xlabel="policy update", ylabel="anchor-negative distance")
        figure.colorbar(image, label="share")
    return figure


def reward(history: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(10, 3), layout="constrained")
    panels = {"reward": "Reward", "score": "Validation score", "entropy": "Policy entropy per bin (nats)"}
    for axes, (name, title) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.plot(range(1, len(history) + 1), [record[name] for record in history], marker=".")
        axes.set(title=title, xlabel="policy update")
        axes.grid(alpha=0.3)
    return figure
