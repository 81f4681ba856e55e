"""Accuracy against noise, subset size and m, and Figures 2 and 3 of Dou et al."""

import io
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from seqdraw.report.asr_tables import INITS, METRICS
from seqdraw.report.methods import ASR, asr_from, wswr_with
from seqdraw.report.sheets import Cell, Table, heading, labelled, score_cell
from seqdraw.report.studies import Study
from seqdraw.report.wswr_tables import FRACTIONS, IMAGENET_LOSSES, LOSSES, NOISE_LEVELS, TRAJECTORIES

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#000000", "#e69f00", "#999999", "#009e73", "#cc79a7", "#0072b2", "#d55e00", "#56b4e9")
_MARKERS = "osv^DoPX"
# In points of accuracy, so that a gap of a few images does not fill a plot.
_LEAST_SPAN = 5
Lines = dict[str, dict[float, Cell]]


class Plot(NamedTuple):
    name: str
    caption: str
    png: bytes


def plots_of(table: Table) -> Iterator[Plot]:
    if table.name not in _DRAWERS:
        return
    subject, draw = _DRAWERS[table.name]
    number = 0
    # Names are text, never mathematics, and a glyph that the font lacks is no reason for a warning.
    with (
        matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")
        for study in table.studies:
            if any(run.status == "finished" for run in study.runs) and (figure := draw(study)):
                figure.suptitle(textwrap.fill(study.title, 130), fontsize=10)
                figure.savefig(content := io.BytesIO(), format="png", dpi=110)
                number += 1
                yield Plot(f"{table.name}-{number}", f"{subject}. {study.title}", content.getvalue())


def _by_level(
    table: str, expected: tuple[str, ...], levels: tuple[float, ...], label: str, log: bool
) -> Callable[[Study], Figure]:
    def draw(study: Study) -> Figure:
        def lines(metric: str) -> Lines:
            return {
                labelled(method): {at: score_cell(table, study, method, metric, at) for at in study.levels(levels)}
                for method in study.methods(expected)
            }

        return _accuracy(study, lines, label, levels if log else None)

    return draw


def _against_m(study: Study) -> Figure | None:
    def lines(metric: str) -> Lines:
        sampled = {float(m): score_cell("wswr_table2", study, wswr_with(m), metric) for m in TRAJECTORIES}
        level = {
            labelled(method): dict.fromkeys(sampled, score_cell("wswr_table2", study, method, metric))
            for method in ("ce", "wswr_exact")
        }
        return level | {"wswr": sampled}

    ran = sum(bool(cell.values) for cell in lines("top5")["wswr"].values())
    return _accuracy(study, lines, "trajectories, m", TRAJECTORIES) if ran > 1 else None


def _accuracy(
    study: Study, lines_of: Callable[[str], Lines], label: str, log_ticks: tuple[float, ...] | None
) -> Figure:
    """Ours above and the paper's below, never on the same axes."""
    panels = {metric: lines_of(metric) for metric in ("top1", "top5")}
    has_paper = any(cell.paper for cells in panels["top5"].values() for cell in cells.values())
    figure = Figure(figsize=(10.5, 6.6 if has_paper else 3.8), layout="constrained")
    grid = figure.subplots(1 + has_paper, 2, sharex=True, sharey="col" if study.is_full else False, squeeze=False)
    names = list(dict.fromkeys([*map(labelled, LOSSES), *panels["top5"]]))
    handles: dict[str, Any] = {}
    for column, (metric, lines) in enumerate(panels.items()):
        for name, cells in lines.items():
            style = _style(names.index(name))
            if ours := [(at, cell.mean, cell.spread or 0) for at, cell in cells.items() if cell.values]:
                handles[name] = grid[0, column].errorbar(*zip(*ours, strict=True), capsize=2, **style)
            if paper := [(at, cell.paper.value) for at, cell in cells.items() if cell.paper]:
                handles.setdefault(name, *grid[1, column].plot(*zip(*paper, strict=True), **style))
        for axes, whose in zip(grid[:, column], (f"ours, {study.size}", "the paper's, full size"), strict=False):
            axes.set(title=f"{heading(metric)}: {whose}", ylabel="test accuracy, %")
            axes.grid(alpha=0.3)
            low, high = axes.get_ylim()
            if high - low < _LEAST_SPAN:
                axes.set_ylim((low + high - _LEAST_SPAN) / 2, (low + high + _LEAST_SPAN) / 2)
            if log_ticks:
                axes.set_xscale("log")
                axes.set_xticks(log_ticks, [f"{tick:g}" for tick in log_ticks])
                axes.minorticks_off()
        grid[-1, column].set_xlabel(label)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=min(8, len(handles)), frameon=False)
    return figure


def _curves(methods: dict[str, str]) -> Callable[[Study], Figure]:
    def draw(study: Study) -> Figure:
        figure = Figure(figsize=(10.5, 5.2), layout="constrained")
        *panels, key = figure.subplots(2, 4).flat
        for axes, metric in zip(panels, (*METRICS, "train_loss"), strict=True):
            for place, (label, method) in enumerate(methods.items()):
                readings = defaultdict(list)
                for run in study.at(method):
                    for epoch, value in run.curve(metric).items() if run.status == "finished" else ():
                        readings[epoch].append(value)
                if epochs := sorted(readings):
                    mean, low, high = ([of(readings[epoch]) for epoch in epochs] for of in (fmean, min, max))
                    axes.plot(epochs, mean, label=label, color=_style(place)["color"])
                    axes.fill_between(epochs, low, high, color=_style(place)["color"], alpha=0.15, linewidth=0)
            axes.set(title=heading(metric), xlabel="epoch")
            axes.xaxis.get_major_locator().set_params(integer=True)
            axes.grid(alpha=0.3)
        key.axis("off")
        key.legend(*panels[-2].get_legend_handles_labels(), loc="center", title="mean and range over seeds")
        return figure

    return draw


def _style(place: int) -> dict[str, Any]:
    return {"color": _COLOURS[place % 8], "marker": _MARKERS[place % 8], "markersize": 4, "linewidth": 1.2}


_DRAWERS: dict[str, tuple[str, Callable[[Study], Figure | None]]] = {
    "wswr_table1": ("Accuracy against noise", _by_level("wswr_table1", LOSSES, NOISE_LEVELS, "label noise", False)),
    "wswr_table2": ("Accuracy against m", _against_m),
    "wswr_table4": (
        "Accuracy against subset size",
        _by_level("wswr_table4", IMAGENET_LOSSES, FRACTIONS, "fraction of the training images", True),
    ),
    "asr_table2": ("Figure 2: test scores by epoch", _curves({init: asr_from(init) for init in INITS})),
    "asr_table4": ("Figure 3: the long run", _curves({ASR: ASR})),
}
