"""The learning curves of one run."""

from typing import Any

from matplotlib.figure import Figure

from seqdraw.engine.run_folder import NOT_METRICS


def learning_curves(history: list[dict[str, Any]], title: str) -> Figure:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    figure.suptitle(title, fontsize=9, parse_math=False)
    loss_axes, metric_axes = figure.subplots(1, 2)

    def series(name: str) -> tuple[list[int], list[float]]:
        records = [record for record in history if name in record]
        return [record["epoch"] for record in records], [record[name] for record in records]

    loss_axes.plot(*series("train_loss"), marker=".")
    names = dict.fromkeys(name for record in history for name in record if name not in NOT_METRICS)
    for name in names:
        metric_axes.plot(*series(name), "--" if name.startswith("val_") else "-", marker=".", label=name)
    if names:
        metric_axes.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    for axes, label in ((loss_axes, "training loss"), (metric_axes, "percent (test solid, validation dashed)")):
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.grid(alpha=0.3)
    return figure
