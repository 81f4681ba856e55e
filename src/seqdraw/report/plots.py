"""A group's scores against a setting, or its learning curves, as a PNG or a PDF."""

import io
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from seqdraw.report.experiments import Experiment, Plot, setting_key
from seqdraw.report.groups import Group
from seqdraw.report.methods import as_text, heading, label
from seqdraw.report.pivots import cell_at, metrics_of
from seqdraw.report.runs import SPEED

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#000000", "#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#0072b2", "#d55e00", "#999999")
_MARKERS = "osv^DPX"
# In points of accuracy, so that a gap of a few images does not fill a plot.
_LEAST_SPAN = 5
_IN_PERCENT = ("top-", "macro top-", "R@", "MAP@R", "r precision", "NMI", "F1", "calibration", "wrong labels")
# By a panel's title and a line's name, the points: x, y, and the lower and upper ends of its spread.
Panels = dict[str, dict[str, list[tuple[Any, float, float, float]]]]


def panels_of(experiment: Experiment, group: Group, plot: Plot, with_paper: bool) -> Panels:
    """This repo's runs first and then the paper's scores, never on the same axes."""
    table, x = experiment.table, setting_key(plot.x)
    own: Panels = defaultdict(lambda: defaultdict(list))
    printed: Panels = defaultdict(lambda: defaultdict(list))
    for metric in (metric for metric in metrics_of(experiment, group) if not metric.startswith(SPEED)):
        for position, runs in group.cells.items():
            settings, namer = group.examples[position], group.namers.get(table.compared)
            places = dict(zip(table.axes, position, strict=True))
            name = _line_name(
                places | ({table.compared: namer(settings, without=x)} if namer else {}), x, table.compared
            )
            if plot.methods and str(name) not in plot.methods:
                continue
            if plot.x == "epoch":
                curves = pd.DataFrame(run.curve(metric) for run in runs if run.status == "finished").sort_index(axis=1)
                for point in zip(curves.columns, curves.mean(), curves.min(), curves.max(), strict=True):
                    own[heading(metric)][label(name)].append(point)
                continue
            cell, at = cell_at(experiment, group, position, metric), places.get(x, settings.get(x))
            if (mean := cell.mean) is not None:
                reach = cell.spread or 0
                own[f"{heading(metric)}: this repo's runs"][label(name)].append((at, mean, mean - reach, mean + reach))
            if with_paper and cell.paper:
                value = cell.paper.value
                printed[f"{heading(metric)}: the paper, full size"][label(name)].append((at, value, value, value))
    found = {point[0] for lines in own.values() for points in lines.values() for point in points} - {None}
    fewest = 1 if x in table.axes or plot.x == "epoch" else 2
    return own | printed if len(found) >= fewest else {}


def _line_name(places: dict[str, Any], x: str, compared: str) -> Any:
    """From a cell's place on each of the table's axes but `x`."""
    levels = [f"{heading(axis)} {as_text(value)}" for axis, value in places.items() if axis not in (x, compared)]
    if compared == x:
        return ", ".join(levels) or "mean"
    return ", ".join([as_text(places[compared]), *levels]) if levels else places[compared]


def drawn(
    panels: Panels, plot: Plot, title: str, names: Sequence[str] = (), description: str = "", kind: str = "png"
) -> bytes:
    """`names` fixes the colours, so that a method keeps its own from plot to plot."""
    is_curves = plot.x == "epoch"
    columns = min(4 if is_curves else 2, len(panels))
    rows = -(-len(panels) // columns)
    names = list(dict.fromkeys([*names, *(name for lines in panels.values() for name in lines)]))
    content = io.BytesIO()
    # Names are text, never mathematics, and a glyph that the font lacks is no reason for a warning.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9, "pdf.fonttype": 42}):
        figure, handles = (
            Figure(figsize=(10.5, 1 + rows * (2.2 if is_curves else 2.9)), layout="constrained"),
            dict[str, Any](),
        )
        for number, (name, lines) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(rows, columns, number, title=name, xlabel=plot.label or heading(plot.x))
            for line, points in lines.items():
                colour, marker = _COLOURS[names.index(line) % 8], "" if is_curves else _MARKERS[names.index(line) % 7]
                if points[0][0] is None:  # It has no such setting.
                    handles[line] = axes.axhline(points[0][1], color=colour, linestyle="--", linewidth=1)
                    continue
                if any(isinstance(point[0], str) for point in points):  # Names have no order, so no line joins them.
                    at, y, _, high = zip(*points, strict=True)
                    reach = [top - mean for top, mean in zip(high, y, strict=True)]
                    handles[line] = axes.errorbar(
                        [*map(label, at)], y, reach, color=colour, marker=marker, linestyle=""
                    )
                    axes.tick_params("x", labelrotation=30)
                    continue
                x, y, low, high = zip(*sorted(point for point in points if point[0] is not None), strict=True)
                (handles[line],) = axes.plot(x, y, color=colour, marker=marker, markersize=4, linewidth=1.2)
                axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
            bottom, top = axes.get_ylim()
            is_percent = name.removeprefix("validation ").startswith(_IN_PERCENT)
            if top - bottom < _LEAST_SPAN and is_percent and not is_curves:
                axes.set_ylim((bottom + top - _LEAST_SPAN) / 2, (bottom + top + _LEAST_SPAN) / 2)
            if plot.log:
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter("{x:g}")
            axes.set_ylabel("percent" if is_percent else "")
            axes.grid(alpha=0.3)
        figure.suptitle(title, fontsize=10, wrap=True)
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=min(6, len(handles)), frameon=False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            metadata = {"Description": description} if kind == "png" else {"CreationDate": None}
            figure.savefig(content, format=kind, dpi=110, metadata=metadata)
    return content.getvalue()
