"""Tables and claims as Markdown and CSV. Whatever a name holds, it stays text."""

import csv
import re
from collections.abc import Iterable, Sequence

import pandas as pd

from seqdraw.files import spreadsheet_text
from seqdraw.report.claims import Verdict
from seqdraw.report.pivots import Cell, Pivot

LEGEND = "Cells: mean ± standard deviation over n seeds. Bold: the best of those compared."


def cell_frame(pivots: Sequence[Pivot]) -> pd.DataFrame:
    """A row per cell, with numbers as numbers."""
    return pd.DataFrame(
        {
            "size": pivot.group.size,
            "study": pivot.group.title,
            "quantity": pivot.caption,
            "row": label,
            "column": column,
            "mean": cell.mean,
            "std": cell.spread,
            "seeds": cell.seeds,
            "left_out": "missing" if cell.is_missing else ", ".join(f"{n} {why}" for why, n in cell.left_out.items()),
            "paper": cell.paper and cell.paper.value,
            "difference": cell.difference,
            "paper_misprint": cell.paper and cell.paper.misprint and f"printed as {cell.paper.misprint}",
            "mixed": "yes" if cell.mixed else "no",
            "best": "yes" if cell.best else "no",
            "low": cell.interval and cell.interval.low,
            "high": cell.interval and cell.interval.high,
        }
        for pivot in pivots
        for label, cells in pivot.rows.items()
        for column, cell in zip(pivot.columns, cells, strict=True)
    ).round(6)


def verdict_frame(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    rows = [
        (one.claim.source, one.claim.text, one.scope, one.words, one.tally, one.weakest, one.caveat) for one in verdicts
    ]
    return pd.DataFrame(rows, columns=["source", "claim", "runs", "verdict", "evidence", "weakest", "agreement"])


def as_csv(frame: pd.DataFrame) -> str:
    return frame.astype(object).map(spreadsheet_text).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)


def as_markdown(title: str, pivots: Sequence[Pivot]) -> str:
    blocks = [f"# {markdown(title)}", LEGEND]
    for pivot in pivots:
        if (subtitle := f"## {markdown(pivot.group.title)}") not in blocks:
            blocks += [subtitle, markdown(pivot.group.details)]
        blocks += [f"{markdown(pivot.caption)}.", pivot_markdown(pivot), *map(markdown, pivot.notes)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def pivot_markdown(pivot: Pivot, usual_seeds: int = 0, with_paper: bool = True) -> str:
    """With `usual_seeds` it is compact: a cell names only another count of seeds."""

    def text(cell: Cell) -> str:
        own = markdown(cell.text(usual_seeds))
        own = f"**{own}**" if cell.best else own
        return f"{own}; {cell.paper_text}" if cell.paper and with_paper else own

    corner = f"{pivot.corner} (n={usual_seeds})" if usual_seeds else pivot.corner
    rows = ([markdown(label), *map(text, cells)] for label, cells in pivot.shown.items())
    return grid(map(markdown, [corner, *pivot.columns]), rows)


def frame_markdown(frame: pd.DataFrame) -> str:
    return grid(map(markdown, frame.columns), (map(markdown, row) for row in frame.to_numpy()))


def grid(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    names = list(header)
    lines = [f"| {' | '.join(row)} |" for row in (names, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(names), *lines[1:]])


def markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and a bracket makes a link only before another or a parenthesis.
    text = re.sub(r"[\\`*|$~#]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
