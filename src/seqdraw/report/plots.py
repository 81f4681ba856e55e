"""A group's scores against a setting, or its learning curves, as a PNG or a PDF."""

import io
import math
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec

from seqdraw.report.experiments import Experiment, Plot, setting_key
from seqdraw.report.groups import Group
from seqdraw.report.methods import as_text, heading
from seqdraw.report.pivots import cell_at, metrics_of
from seqdraw.report.runs import SPEED
from seqdraw.report.styles import Style, colour_of, styles_of

# Names are text, never mathematics.
_SETTINGS: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "axes.titlesize": 10}
_SETTINGS |= {"pdf.fonttype": 42}
# By whether it is for a phone, where it fills the screen's width: inches, and dots to an inch.
_WIDTH, _DPI = {False: 10.5, True: 4.2}, {False: 110, True: 150}
# In inches: a line of text, a letter, and a panel with room for its title on one line.
_LINE, _LETTER, _ROOMY = 0.16, 0.07, 3
_REMARK: dict[str, Any] = {"color": "#444444"}
_WARNING: dict[str, Any] = {"color": "#8a2500", "bbox": {"facecolor": "#ffe3d3", "edgecolor": "#d55e00", "pad": 3}}
_OWN, _PRINTED = ": this repo's runs", ": the paper, full size"
# In points of accuracy, so that a gap of a few images does not fill a plot.
_LEAST_SPAN = 5
_IN_PERCENT = ("top-", "macro top-", "R@", "MAP@R", "r precision", "NMI", "F1", "calibration", "wrong labels")
# By a line's name, its points: x, y, and the lower and upper ends of its spread.
Lines = dict[str, list[tuple[Any, float, float, float]]]
Panels = dict[str, Lines]  # by title


class Caution(NamedTuple):
    """Drawn into the image, which is often passed on without its page."""

    text: str
    is_warning: bool = False


def panels_of(experiment: Experiment, group: Group, plot: Plot, with_paper: bool) -> Panels:
    """This repo's runs first and then the paper's scores, never on the same axes."""
    table, x, label = experiment.table, setting_key(plot.x), partial(experiment.label, dataset=group.dataset)
    own: Panels = defaultdict(lambda: defaultdict(list))
    printed: Panels = defaultdict(lambda: defaultdict(list))
    levels: dict[Any, set[Any]] = defaultdict(set)  # by a line's name, the values of x that the table has cells for
    for metric in (metric for metric in metrics_of(experiment, group) if not metric.startswith(SPEED)):
        for position, runs in group.cells.items():
            settings, namer = group.examples[position], group.namers.get(table.compared)
            places = dict(zip(table.axes, position, strict=True))
            of_line = places | ({table.compared: namer(settings, without=x)} if namer else {})
            if plot.methods and _line_name(of_line, x, table.compared) not in plot.methods:
                continue
            name = _line_name({axis: label(value) for axis, value in of_line.items()}, x, table.compared)
            if plot.x == "epoch":
                curves = pd.DataFrame(run.curve(metric) for run in runs if run.status == "finished").sort_index(axis=1)
                for point in zip(curves.columns, curves.mean(), curves.min(), curves.max(), strict=True):
                    own[heading(metric)][name].append(point)
                continue
            cell, at = cell_at(experiment, group, position, metric), places.get(x, settings.get(x))
            at = label(at) if isinstance(at, str) else at
            levels[name].add(at)
            if (mean := cell.mean) is not None:
                reach = cell.spread or 0
                own[heading(metric)][name].append((at, mean, mean - reach, mean + reach))
            if with_paper and cell.paper:
                value = cell.paper.value
                printed[f"{heading(metric)}{_PRINTED}"][name].append((at, value, value, value))
    found = {point[0] for lines in own.values() for points in lines.values() for point in points} - {None}
    fewest = 1 if x in table.axes or plot.x == "epoch" else 2
    for lines in own.values():
        for name, points in lines.items():
            points += _gaps(points, set().union(*levels.values()) if x in table.axes else levels[name])
    return own | printed if len(found) >= fewest else {}


def _gaps(points: list[tuple[Any, float, float, float]], levels: set[Any]) -> list[tuple[Any, float, float, float]]:
    """Returns a point that is not a number at each level between `points` that has not run. It breaks the line."""
    ran = {point[0] for point in points}
    if not all(isinstance(one, int | float) for one in ran):
        return []
    skipped = [one for one in levels - ran if isinstance(one, int | float) and min(ran) < one < max(ran)]
    return [(level, math.nan, math.nan, math.nan) for level in sorted(skipped)]


def _line_name(places: dict[str, Any], x: str, compared: str) -> str:
    """From a cell's place on each of the table's axes but `x`."""
    levels = [f"{heading(axis)} {as_text(value)}" for axis, value in places.items() if axis not in (x, compared)]
    if compared == x:
        return ", ".join(levels) or "mean"
    return ", ".join([as_text(places[compared]), *levels])


def drawn(
    panels: Panels,
    plot: Plot,
    title: str,
    names: Sequence[str] = (),
    description: str = "",
    kind: str = "png",
    caution: Caution | None = None,
    narrow: bool = False,
) -> bytes:
    return saved(figure_of(panels, plot, title, names, caution, narrow), kind, description, _DPI[narrow])


def saved(figure: Figure, kind: str, description: str = "", dpi: int = _DPI[False]) -> bytes:
    content = io.BytesIO()
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # One that the font lacks is no reason for a warning.
        metadata = {"Description": description} if kind == "png" else {"CreationDate": None}
        figure.savefig(content, format=kind, dpi=dpi, metadata=metadata)
    return content.getvalue()


def figure_of(
    panels: Panels,
    plot: Plot,
    title: str,
    names: Sequence[str] = (),
    caution: Caution | None = None,
    narrow: bool = False,
) -> Figure:
    """`names` orders the legend. `narrow` lays it out for a phone."""
    if any(name.endswith(_PRINTED) for name in panels):
        panels = {name if name.endswith(_PRINTED) else f"{name}{_OWN}": lines for name, lines in panels.items()}
    present = dict.fromkeys(name for lines in panels.values() for name in lines)
    styles = styles_of(present)
    legend = [name for name in dict.fromkeys([*names, *present]) if name in present]
    places = dict.fromkeys(point[0] for lines in panels.values() for points in lines.values() for point in points)
    categories = [place for place in places if place is not None] if any(isinstance(one, str) for one in places) else []
    if categories and len(legend) == 1:
        legend = []
    own = sum(not name.endswith(_PRINTED) for name in panels)
    columns = (1 if len(panels) <= 4 else 2) if narrow else min(4, max(own, min(2, len(panels))))
    width = _WIDTH[narrow]
    title_lines = textwrap.wrap(title, int(0.9 * width / _LETTER))
    caution_lines = textwrap.wrap(caution.text if caution else "", int(width / _LETTER))
    row_names = [textwrap.fill(as_text(one), 24 if narrow else 45) for one in categories]
    legend_columns = _legend_columns(legend, width)
    with matplotlib.rc_context(_SETTINGS):
        figure, grid = _empty_figure(
            width,
            shape=(-(-len(panels) // columns), columns),
            row_names=row_names,
            above=_LINE * (len(title_lines) + len(caution_lines)) + 0.25,
            below=0.21 * -(-len(legend) // legend_columns) + 0.1,
        )
        height = figure.get_figheight()
        figure.text(0.5, 1 - 0.06 / height, "\n".join(title_lines), ha="center", va="top", fontsize=10)
        if caution and caution.text:
            look = _WARNING if caution.is_warning else _REMARK
            top = 1 - (_LINE * len(title_lines) + 0.15) / height
            figure.text(0.5, top, "\n".join(caution_lines), ha="center", va="top", **look)
        handles: dict[str, Any] = {}
        by_metric: dict[str, list[Axes]] = {}
        for number, (name, lines) in enumerate(panels.items()):
            axes = figure.add_subplot(grid[number], sharex=figure.axes[0] if number and not categories else None)
            by_metric.setdefault(name.rpartition(": ")[0] or name, []).append(axes)
            short = name.removesuffix(", full size").replace(": ", ":\n")
            axes.set_title(name if width / columns >= _ROOMY else short, y=1)
            axes.grid(alpha=0.3)
            is_percent = name.removeprefix("validation ").startswith(_IN_PERCENT)
            if categories:
                handles |= _draw_dots(axes, lines, styles, categories, is_percent, by_category=not legend)
                axes.set_yticks(range(len(categories)), row_names)
                axes.tick_params(labelleft=number % columns == 0)
            else:
                handles |= _draw_lines(axes, lines, styles, plot, is_percent)
        if not (caution and caution.text):  # Only then do our scores compare with the paper's.
            for alike in by_metric.values():
                _share_scale(alike, "x" if categories else "y")
        if legend:
            entries = [handles[name] for name in legend]
            figure.legend(entries, legend, loc="lower center", ncols=legend_columns, frameon=False, columnspacing=1.5)
    return figure


def _empty_figure(
    width: float, shape: tuple[int, int], row_names: list[str], above: float, below: float
) -> tuple[Figure, GridSpec]:
    """Laid out by hand, in inches: matplotlib's own layout takes longer than all the rest of a report."""
    rows, columns = shape
    is_roomy = width / columns >= _ROOMY
    left, gap, title, axis = 0.65, 0.7, 0.28 if is_roomy else 0.45, 0.5
    tall = 2.1 if width / columns > 5 else 1.6
    if row_names:
        lines = [line for name in row_names for line in name.splitlines()]
        left, gap, tall = 0.25 + _LETTER * max(map(len, lines)), 0.25, 0.1 + 0.13 * (len(lines) + len(row_names))
    height = above + rows * (title + tall + axis) + below
    wide = (width - left - 0.2 - gap * (columns - 1)) / columns
    figure = Figure(figsize=(width, height))
    edges = {"left": left / width, "right": 1 - 0.2 / width}
    edges |= {"top": 1 - (above + title) / height, "bottom": (below + axis) / height}
    return figure, figure.add_gridspec(rows, columns, wspace=gap / wide, hspace=(title + axis) / tall, **edges)


def _legend_columns(names: list[str], width: float) -> int:
    """As many as fit. Each is as wide as its longest name and a sample of its line."""
    for count in range(len(names), 1, -1):
        if sum(max(map(len, column)) + 8 for column in np.array_split(names, count)) * _LETTER <= width:
            return count
    return 1


def _share_scale(alike: list[Axes], axis: str) -> None:
    ends = [end for axes in alike for end in getattr(axes, f"get_{axis}lim")()]
    for axes in alike:
        axes.set(**{f"{axis}lim": (min(ends), max(ends))})


def _draw_lines(axes: Axes, lines: Lines, styles: dict[str, Style], plot: Plot, is_percent: bool) -> dict[str, Any]:
    handles, is_curves = {}, plot.x == "epoch"
    for name, points in lines.items():
        colour, marker, dashes = styles[name]
        if points[0][0] is None:  # It has no such setting.
            handles[name] = axes.axhline(points[0][1], color=colour, linestyle="--", linewidth=1)
            continue
        x, y, low, high = zip(*sorted(point for point in points if point[0] is not None), strict=True)
        marker = "" if is_curves and len(x) > 1 else marker
        (handles[name],) = axes.plot(x, y, color=colour, marker=marker, linestyle=dashes, markersize=4, linewidth=1.2)
        alone = [at for at in range(len(x)) if np.isfinite(y[max(0, at - 1) : at + 2]).sum() == 1]
        if alone:  # A band needs two neighbours.
            axes.vlines(np.take(x, alone), np.take(low, alone), np.take(high, alone), color=colour, linewidth=1)
        axes.fill_between(x, low, high, color=colour, alpha=0.08 if is_curves else 0.15, linewidth=0)
    if is_percent and not is_curves:
        axes.set_ylim(_widened(*axes.get_ylim()))
    if plot.log:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    axes.set(xlabel=plot.label or heading(plot.x), ylabel="percent" if is_percent else "")
    return handles


def _draw_dots(
    axes: Axes, lines: Lines, styles: dict[str, Style], categories: list[Any], is_percent: bool, by_category: bool
) -> dict[str, Any]:
    """Names have no order, so no line joins them. Each has a row, where a long one can be read."""
    handles: dict[str, Any] = {}
    for name, points in lines.items():
        for at, mean, _, high in points:
            if at is None:  # It has no such setting.
                handles[name] = axes.axvline(mean, color=styles[name].colour, linestyle="--", linewidth=1)
                continue
            colour = colour_of(as_text(at)) if by_category else styles[name].colour
            marker = "o" if by_category else styles[name].marker
            handles[name] = axes.errorbar(
                mean, categories.index(at), xerr=high - mean, color=colour, marker=marker, markersize=5, linestyle=""
            )
    axes.set(ylim=(len(categories) - 0.5, -0.5), xlabel="percent" if is_percent else "")
    axes.margins(x=0.1)
    if is_percent:
        axes.set_xlim(_widened(*axes.get_xlim()))
    return handles


def _widened(low: float, high: float) -> tuple[float, float]:
    margin = max(0, _LEAST_SPAN - (high - low)) / 2
    return low - margin, high + margin
