"""A table as LaTeX, to `\\input` into a document that loads booktabs and graphicx. A name stays text."""

import re
import unicodedata
from collections.abc import Iterable

from seqdraw.report.experiments import Experiment
from seqdraw.report.pivots import Cell, Pivot

_LATEX = {character: "\\" + character for character in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "†": r"\dag{}", "‡": r"\ddag{}", "ß": r"\ss{}"}
# After a line break these two would be read as its arguments; the others would join into ligatures.
_LATEX |= {"[": "{[}", "]": "{]}", "*": "{*}", "`": "{}`", "-": "-{}"}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u030c": "v", "\u0327": "c"}


def as_latex(experiment: Experiment, pivot: Pivot, name: str) -> str:
    """Its label is `tab:NAME`. A user's title and notes are the whole caption, and our description is a comment."""
    seeds = pivot.usual_seeds
    legend = f"Mean ± standard deviation over {seeds} seeds. " if seeds > 1 else "One seed. " if seeds else ""
    description = f"{pivot.group.title}. {pivot.caption}. {legend}The best is bold."
    is_authors = not experiment.built_in and bool(experiment.table.notes) and pivot.is_main
    title = experiment.title if experiment.title.endswith((".", "?", "!")) else f"{experiment.title}."
    caption = " ".join([title, *([] if is_authors else [description]), *pivot.notes])
    columns = [f"{pivot.across} {column}".strip() for column in pivot.columns]
    label = re.sub(r"[^A-Za-z0-9_-]", "-", name)
    lines = [
        *([f"% {_latex(' '.join(description.split()))}"] if is_authors else []),
        r"\begin{table}[!htbp]",
        r"\centering\small",
        rf"\caption{{{_latex(caption)}}}",
        rf"\label{{tab:{label}}}",
        r"\medskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(columns)}}}",
        r"\toprule",
        " & ".join(map(_latex, [pivot.corner, *columns])) + r" \\",
        r"\midrule",
    ]
    for row, cells in pivot.shown.items():
        lines.append(" & ".join([_latex(row), *(_cell(cell, seeds) for cell in cells)]) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""])


def latex_document(names: Iterable[str]) -> str:
    pages = "".join(f"\\input{{{name}}}\\clearpage\n" for name in names)
    preamble = "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n\\usepackage{booktabs,graphicx}\n"
    return f"{preamble}\\begin{{document}}\n{pages}\\end{{document}}\n"


def _cell(cell: Cell, usual_seeds: int) -> str:
    text = _latex(cell.text(usual_seeds))
    if cell.best:
        text = rf"\textbf{{{text}}}"
    if cell.paper:
        return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{text}\\{{\scriptsize {_latex(cell.paper_text)}}}\end{{tabular}}"
    return text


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
