"""The learning curves of one run."""

from typing import Any

from matplotlib.figure import Figure

_COLUMNS = 4


def learning_curves(history: list[dict[str, Any]], title: str) -> Figure:
    """A panel for each logged value, since their scales differ."""
    logged = [name for record in history for name in record if name not in ("epoch", "step", "lr")]
    panels = list(dict.fromkeys(name.removeprefix("val_") for name in ["train_loss", *logged]))
    rows = -(-len(panels) // _COLUMNS)
    figure = Figure(figsize=(11, 0.6 + 2.2 * rows), layout="constrained")
    figure.suptitle(
        f"{title}\nScores on test images are solid, and those on validation images dashed.",
        fontsize=9,
        parse_math=False,
    )
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, _COLUMNS, number, xlabel="epoch")
        axes.set_title(panel, fontsize=10, parse_math=False)
        for name, style in ((panel, "-"), (f"val_{panel}", "--")):
            records = [record for record in history if name in record]
            axes.plot([record["epoch"] for record in records], [record[name] for record in records], style, marker=".")
        axes.locator_params("x", integer=True)
        axes.grid(alpha=0.3)
    return figure
