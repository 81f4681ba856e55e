"""Puts a report together and writes its files."""

import base64
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import jinja2

from seqdraw.errors import UserError
from seqdraw.files import atomic_write, write_text
from seqdraw.report import formats
from seqdraw.report.asr_tables import asr_tables
from seqdraw.report.claims import CLAIMS
from seqdraw.report.plots import Plot, plots_of
from seqdraw.report.runs import Run, read_runs
from seqdraw.report.sheets import Table
from seqdraw.report.studies import FULL, size_of
from seqdraw.report.wswr_tables import wswr_tables


@dataclass(frozen=True)
class Report:
    runs: list[Run]
    skipped: list[str]
    tables: list[Table]
    verdicts: formats.Verdicts
    plots: dict[str, list[Plot]]

    @property
    def census(self) -> str:
        sizes = Counter({FULL: 0} | Counter(map(size_of, self.runs)))
        statuses = Counter(run.status for run in self.runs)
        by_size, by_status = (", ".join(f"{n} {word}" for word, n in counts.items()) for counts in (sizes, statuses))
        return f"{len(self.runs)} runs: {by_size}. {by_status or 'None finished'}."


def build_report(out_dir: Path) -> Report:
    if not out_dir.is_dir():
        raise UserError(f"{out_dir} is not a folder. Name the out_dir of your runs, such as runs or results.")
    runs, skipped = read_runs(out_dir)
    if not runs and not skipped:
        raise UserError(f"{out_dir} holds no runs. Name the out_dir of your runs, or train some first.")
    tables = {table.name: table for table in (*wswr_tables(runs), *asr_tables(runs))}
    verdicts = [(claim, claim.findings(tables)) for claim in CLAIMS]
    plots = {name: list(plots_of(table)) for name, table in tables.items()}
    return Report(runs, skipped, list(tables.values()), verdicts, plots)


def write_report(report: Report, folder: Path) -> list[Path]:
    """Returns the files, the page first."""
    texts = {
        "index.html": page(report),
        "claims.md": formats.claims_markdown(report.verdicts),
        "claims.csv": formats.as_csv(formats.claim_records(report.verdicts)),
        "tables.tex": formats.latex_document(report.tables),
    }
    for table in report.tables:
        texts[f"{table.name}.md"] = formats.table_markdown(table)
        texts[f"{table.name}.csv"] = formats.as_csv(formats.table_records(table))
        texts[f"{table.name}.tex"] = formats.table_latex(table)
    pictures = {f"{plot.name}.png": plot.png for plots in report.plots.values() for plot in plots}
    folder.mkdir(parents=True, exist_ok=True)
    # An earlier report's plots may show runs that are gone.
    for old in (path for table in report.tables for path in folder.glob(f"{table.name}-*.png")):
        if old.stem.rpartition("-")[2].isdigit():
            old.unlink()
    for name, text in texts.items():
        write_text(folder / name, text)
    for name, content in pictures.items():
        with atomic_write(folder / name) as file:
            file.write(content)
    return [folder / name for name in (*texts, *pictures)]


def page(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True, trim_blocks=True
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates.get_template("index.html").render(report=report, full=FULL, legend=formats.LEGEND, size_of=size_of)
