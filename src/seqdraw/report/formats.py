"""Tables and claims as Markdown, CSV and LaTeX. Whatever a name holds, it stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from seqdraw.report.claims import Claim, Finding
from seqdraw.report.sheets import Cell, Sheet, Table

LEGEND = "Cells: mean ± standard deviation over n seeds."
Verdicts = Sequence[tuple[Claim, list[Finding]]]
Record = dict[str, str | float | None]

_LATEX = {character: "\\" + character for character in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "†": r"\dag{}", "‡": r"\ddag{}", "ß": r"\ss{}"}
# After a line break these two would be read as its arguments; the others would join into ligatures.
_LATEX |= {"[": "{[}", "]": "{]}", "*": "{*}", "`": "{}`", "-": "-{}"}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u030c": "v", "\u0327": "c"}


def table_records(table: Table) -> list[Record]:
    """A row per cell, with numbers as numbers."""
    return [
        {
            "size": sheet.study.size,
            "study": sheet.study.title,
            "quantity": sheet.caption,
            "row": label,
            "column": column,
            "mean": cell.mean,
            "std": cell.spread,
            "seeds": len(cell.values),
            "left_out": "missing" if cell.is_missing else ", ".join(f"{n} {why}" for why, n in cell.left_out.items()),
            "paper": cell.paper and cell.paper.value,
            "difference": cell.difference,
            "paper_misprint": cell.paper and cell.paper.misprint and f"printed as {cell.paper.misprint}",
            "mixed": "yes" if cell.mixed else "no",
        }
        for sheet in table.sheets
        for label, cells in sheet.rows.items()
        for column, cell in zip(sheet.columns, cells, strict=True)
    ]


def claim_records(verdicts: Verdicts) -> list[Record]:
    return [
        {"source": claim.source, "claim": claim.text, "runs": one.scope, "verdict": one.verdict, "evidence": one.tally}
        for claim, findings in verdicts
        for one in findings
    ]


def as_csv(records: list[Record]) -> str:
    def inert(value: str | float | None) -> str | float | None:
        # A spreadsheet would run such a text as a formula.
        if isinstance(value, str):
            return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
        return value and round(value, 6)

    writer = csv.writer(output := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([list(records[0]), *(map(inert, record.values()) for record in records)])
    return output.getvalue()


def table_markdown(table: Table) -> str:
    blocks = [f"# {table.title}", LEGEND]
    for sheet in table.sheets:
        rows = [[label, *map(_one_line, cells)] for label, cells in sheet.shown.items()]
        if (title := f"## {_markdown(sheet.study.title)}") not in blocks:
            blocks.append(title)
        blocks += [f"{sheet.caption}.", _grid([sheet.corner, *sheet.columns], rows)]
        blocks += map(_markdown, sheet.notes)
    return "\n\n".join(blocks) + "\n"


def claims_markdown(verdicts: Verdicts) -> str:
    records = claim_records(verdicts)
    return f"# Claims\n\n{_grid(list(records[0]), [map(str, record.values()) for record in records])}\n"


def _one_line(cell: Cell) -> str:
    return f"{cell.ours_text}; {cell.paper_text}" if cell.paper else cell.ours_text


def _grid(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [f"| {' | '.join(map(_markdown, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def _markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, so names stay readable as source.
    text = re.sub(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def table_latex(table: Table) -> str:
    """For `\\input` into a document that loads booktabs and graphicx."""
    return "\n".join(line for sheet in table.sheets for line in _latex_sheet(table, sheet))


def latex_document(tables: Iterable[Table]) -> str:
    pages = "".join(f"\\input{{{table.name}}}\\clearpage\n" for table in tables)
    preamble = "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n\\usepackage{booktabs,graphicx}\n"
    return f"{preamble}\\begin{{document}}\n{pages}\\end{{document}}\n"


def _latex_sheet(table: Table, sheet: Sheet) -> Iterator[str]:
    def stacked(cell: Cell) -> str:
        paper = rf"\\{{\scriptsize {_latex(cell.paper_text)}}}" if cell.paper else ""
        return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{_latex(cell.ours_text)}{paper}\end{{tabular}}"

    caption = " ".join([f"{table.title}. {sheet.study.title}. {sheet.caption}.", LEGEND, *sheet.notes])
    yield rf"\begin{{table}}[!htbp]\centering\small\caption{{{_latex(caption)}}}\medskip"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{l{'r' * len(sheet.columns)}}}\toprule"
    yield " & ".join(map(_latex, [sheet.corner, *sheet.columns])) + r" \\\midrule"
    for label, cells in sheet.shown.items():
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
