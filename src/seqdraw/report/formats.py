"""Tables and claims as Markdown, CSV and LaTeX. Whatever a name holds, it stays text."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from seqdraw.files import spreadsheet_text
from seqdraw.report.claims import Verdict
from seqdraw.report.pivots import Cell, Pivot

LEGEND = "Cells: mean ± standard deviation over n seeds. Bold: the best of those compared."

_LATEX = {character: "\\" + character for character in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "†": r"\dag{}", "‡": r"\ddag{}", "ß": r"\ss{}"}
# After a line break these two would be read as its arguments; the others would join into ligatures.
_LATEX |= {"[": "{[}", "]": "{]}", "*": "{*}", "`": "{}`", "-": "-{}"}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u030c": "v", "\u0327": "c"}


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
    rows = [(one.claim.source, one.claim.text, one.scope, one.words, one.tally, one.weakest) for one in verdicts]
    return pd.DataFrame(rows, columns=["source", "claim", "runs", "verdict", "evidence", "weakest"])


def as_csv(frame: pd.DataFrame) -> str:
    return frame.astype(object).map(spreadsheet_text).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)


def as_markdown(title: str, pivots: Sequence[Pivot]) -> str:
    blocks = [f"# {markdown(title)}", LEGEND]
    for pivot in pivots:
        if (subtitle := f"## {markdown(pivot.group.title)}") not in blocks:
            blocks += [subtitle, markdown(pivot.group.details)]
        blocks += [f"{markdown(pivot.caption)}.", pivot_markdown(pivot), *map(markdown, pivot.notes)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def pivot_markdown(pivot: Pivot, usual_seeds: int = 0) -> str:
    """With `usual_seeds` it is compact: no paper's figures, and only other counts of seeds."""

    def text(cell: Cell) -> str:
        own = markdown(cell.text(usual_seeds))
        return (f"**{own}**" if cell.best else own) + f"; {cell.paper_text}" * bool(cell.paper and not usual_seeds)

    corner = pivot.corner + f" (n={usual_seeds})" * bool(usual_seeds)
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


def as_latex(title: str, pivots: Sequence[Pivot]) -> str:
    """For `\\input` into a document that loads booktabs and graphicx."""
    return "\n".join(line for pivot in pivots for line in _latex_lines(title, pivot))


def latex_document(names: Iterable[str]) -> str:
    pages = "".join(f"\\input{{{name}}}\\clearpage\n" for name in names)
    preamble = "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n\\usepackage{booktabs,graphicx}\n"
    return f"{preamble}\\begin{{document}}\n{pages}\\end{{document}}\n"


def _latex_lines(title: str, pivot: Pivot) -> Iterator[str]:
    def stacked(cell: Cell) -> str:
        own = rf"\textbf{{{_latex(cell.text())}}}" if cell.best else _latex(cell.text())
        paper = rf"\\{{\scriptsize {_latex(cell.paper_text)}}}" if cell.paper else ""
        return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{own}{paper}\end{{tabular}}"

    caption = " ".join([f"{title}. {pivot.group.title}. {pivot.caption}.", LEGEND, *pivot.notes])
    yield rf"\begin{{table}}[!htbp]\centering\small\caption{{{_latex(caption)}}}\medskip"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{l{'r' * len(pivot.columns)}}}\toprule"
    yield " & ".join(map(_latex, [pivot.corner, *pivot.columns])) + r" \\\midrule"
    for label, cells in pivot.shown.items():
        yield " & ".join([_latex(label), *map(stacked, cells)]) + r" \\"
    yield "\\bottomrule\\end{tabular}}\n\\end{table}\n"


def _latex(text: str) -> str:
    """Pure ASCII, for any engine. A character that TeX's own fonts lack is spelled as its code point."""

    def escaped(character: str) -> str:
        letter, *marks = list(unicodedata.normalize("NFD", character))
        if character in _LATEX or character.isascii():
            return _LATEX.get(character, character)
        if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
            return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
        return f"(U+{ord(character):04X})"

    return re.sub(r"-\{\}(?!-)", "-", "".join(map(escaped, unicodedata.normalize("NFC", text))))
