"""A benchmark's rows as lines of text and as a plot."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.measure import Row

_COLOURS = {True: "#0072b2", False: "#d55e00", None: "#999999"}


def line(row: Row) -> str:
    verdict = {True: "met", False: "MISSED", None: ""}[row.get("met")]
    if "curve" in row:
        return f"{row['curve']} at {row['axis']} = {row['at']:,}: {_cost(row)}"
    if "speed" in row:
        target = f" (target {row['target']:g}x: {verdict})" if verdict else ""
        return (
            f"{row['work']}: {_cost(row['ours'])}; {row['peer']}: {_cost(row['theirs'])}; {row['speed']:.3g}x{target}"
        )
    bound = f"at most {row['at_most']}" if row["at_most"] is not None else f"at least {row['at_least']}"
    return f"{row['work']}: {row['value']:.3g} {row['unit']}" + (f" ({bound}: {verdict})" if verdict else "")


def _cost(cost: dict[str, Any]) -> str:
    time = f"{cost['seconds']:.3g} s" if cost["seconds"] >= 1 else f"{1000 * cost['seconds']:.3g} ms"
    return time + (f", {cost['megabytes']:.0f} MB" if cost["megabytes"] is not None else "")


def plot(rows: list[Row], title: str, path: Path) -> None:
    races, curves = [row for row in rows if "speed" in row], [row for row in rows if "curve" in row]
    heights = [1 + 0.22 * len(races), 5 if curves else 0.1]
    figure = Figure(figsize=(11, sum(heights)), layout="constrained")
    figure.suptitle(title)
    grid = figure.add_gridspec(2, 1, height_ratios=heights)
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    axes = top.subplots()
    speeds = [row["speed"] for row in races]
    bars = axes.barh(range(len(races)), speeds, color=[_COLOURS[row["met"]] for row in races])
    axes.bar_label(bars, [f"  {speed:.3g}x" for speed in speeds], fontsize=8)
    targets = [(row["target"], place) for place, row in enumerate(races) if row["target"]]
    axes.plot([target for target, _ in targets], [place for _, place in targets], "k|", markersize=10)
    axes.set_yticks(range(len(races)), [f"{row['work']} vs {row['peer']}" for row in races], fontsize=8)
    axes.set(
        xscale="log" if races else "linear",
        ylim=(len(races), -1),
        xlabel="speed over the peer's (tick: target; orange: missed)",
    )

    names = list(dict.fromkeys(row["axis"] for row in curves))
    for column, axis in enumerate(names):
        for place, (unit, label) in enumerate((("seconds", "seconds"), ("megabytes", "peak MB, 1 at least"))):
            axes = bottom.add_subplot(2, len(names), place * len(names) + column + 1)
            for curve in dict.fromkeys(row["curve"] for row in curves):
                own = [row for row in curves if (row["axis"], row["curve"]) == (axis, curve)]
                values = [max(row[unit] or 0, place) for row in own]
                axes.loglog([row["at"] for row in own], values, marker=".", label=curve)
            axes.set(xlabel=axis, ylabel="" if column else label)
            axes.set_xticks(ticks := [row["at"] for row in own], [f"{tick:g}" for tick in ticks], fontsize=7)
            axes.minorticks_off()
            if place == column == 0:
                axes.legend(fontsize=8)
    figure.savefig(path, dpi=90)
