"""Fills the marked blocks of a Markdown page from the runs, so that its figures cannot drift from them.

`docs/report.md` describes the blocks.
"""

import argparse
import hashlib
import re
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))

import pandas as pd
from PIL import Image

from seqdraw.cli.console import command, log
from seqdraw.errors import UserError
from seqdraw.files import read_text, write_text
from seqdraw.report import formats
from seqdraw.report.agreement import reliability
from seqdraw.report.build import Report
from seqdraw.report.declared import built, parsed_yaml
from seqdraw.report.experiments import Conditions, Table, check_names, unmet
from seqdraw.report.groups import FULL, SIZES, Group
from seqdraw.report.pivots import pivots_of
from seqdraw.report.plots import Caution, Panels, drawn, panels_of
from seqdraw.report.sections import Section
from seqdraw.report.styles import colour_of

ROOT = Path(__file__).parents[1]
# A marker starts its line, so that a page can show an indented one as an example.
BLOCK = re.compile(r"^(<!-- results:(.*?)-->)\n(.*?)^<!-- end -->", re.DOTALL | re.MULTILINE)
_LAYOUT = ("rows", "columns", "metrics", "statistics", "baseline")


@dataclass(frozen=True)
class Block:
    table: str = ""  # an experiment
    claims: list[str] = field(default_factory=list)  # a few words of each, or `all`
    size: list[str] = field(default_factory=list)
    where: Conditions = field(default_factory=dict)
    methods: list[str] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    statistics: list[str] = field(default_factory=list)
    baseline: list[str] = field(default_factory=list)
    first: int | None = None  # only this many rows
    plot: str = ""  # a PNG, from the page's folder
    beside: dict[str, str] = field(default_factory=dict)  # in that plot, other experiments' lines, each with a name
    paper: bool = False  # show the printed scores too
    agreement: bool = False  # in place of the table, its rank correlations with the printed one


def refresh(report: Report, page: Path, write: bool = True) -> bool:
    """Whether the page or one of its plots was out of date."""
    text, stale_plots = read_text(page).replace("\r\n", "\n"), list[Path]()

    def filled(match: re.Match[str]) -> str:
        source = f"{page}, line {text.count(chr(10), 0, match.start()) + 1}"
        block = built(Block, parsed_yaml(f"{{{match[2]}}}", source), source)
        check_names(source, "size", block.size, SIZES)
        if block.claims and block != Block(claims=block.claims, size=block.size):
            raise UserError(f"{source}: a block of claims takes only claims and size. Remove the other keys.")
        if block.claims:
            return f"{match[1]}\n{_verdicts(report, block, source)}\n<!-- end -->"
        if block.agreement:
            return f"{match[1]}\n{_agreement(report, block, source)}\n<!-- end -->"
        return f"{match[1]}\n{_table(report, block, source, page.parent, stale_plots, write)}\n<!-- end -->"

    if len(BLOCK.findall(text)) != len(re.findall(r"^<!--\s*results", text, re.MULTILINE | re.IGNORECASE)):
        raise UserError(f"{page} has a broken block. Start each with `<!-- results:`, and end it with `<!-- end -->`.")
    if (fresh := BLOCK.sub(filled, text)) != text and write:
        write_text(page, fresh)
    return fresh != text or bool(stale_plots)


def _verdicts(report: Report, block: Block, source: str) -> str:
    cells: dict[str, dict[str, str]] = {}
    for words in block.claims:
        if not (verdicts := [one for one in report.verdicts if words == "all" or words in one.claim.text]):
            raise UserError(f"{source}: no claim has the words {words!r}. Copy them from claims.md.")
        for size in block.size or [FULL]:
            for claim in (one.claim for one in verdicts):
                found = [one for one in verdicts if one.claim == claim and one.size == size and one.ran]
                found = [one for one in found if max(outcome.seeds for outcome in one.ran) > 1] or found[:1]
                scopes = [f"{formats.markdown(one.scope)}: " if len(found) > 1 else "" for one in found]
                texts = [
                    "; ".join(filter(None, [f"{at}**{one.words}**", formats.markdown(one.weakest), one.caveat]))
                    for at, one in zip(scopes, found, strict=True)
                ]
                cells.setdefault(f"{claim.text} ({claim.source})", {})[size] = "<br>".join(texts) or "not run"
    frame = pd.DataFrame(cells).T
    return formats.grid(["claim", *frame.columns], ([formats.markdown(name), *row] for name, row in frame.iterrows()))


def _agreement(report: Report, block: Block, source: str) -> str:
    """A row for each size, and a column for each level, with the mean over the metrics."""
    found = [one for one in report.agreements if one.table == block.table and one.group.size in (block.size or SIZES)]
    if not found:
        raise UserError(f"{source}: no runs of {block.table!r} can be compared with a printed table.")
    levels = [level for level in dict.fromkeys(one.level for one in found) if level in (block.columns or [level])]
    rows = []
    for title in dict.fromkeys(one.group.title for one in found):
        own = [one for one in found if one.group.title == title]
        means = [reliability([one for one in own if level in (one.level, None)]) for level in (*levels, None)]
        cells = [f"{one.spearman:.2f} ({one.of_baselines:.2f})" if one else "not run" for one in means]
        rows.append([formats.markdown(title), *cells])
    return formats.grid(["runs", *levels, "every level that ran"], rows)


def _table(report: Report, block: Block, source: str, folder: Path, stale_plots: list[Path], write: bool) -> str:
    experiments = {experiment.name: experiment for experiment in report.experiments}
    check_names(source, "table", [block.table, *block.beside], experiments)
    if block.beside and not block.plot:
        raise UserError(f"{source}: beside adds a line to a plot. Add plot, or remove it.")
    experiment = experiments[block.table]
    if block.plot and not experiment.table.plot:
        raise UserError(f"{source}: {block.table} has no plot. Add table.plot to its file.")
    check_names(source, "metric", block.metrics, [*experiment.table.metrics, *report.frame.columns])
    changes: dict[str, Any] = {key: value for key, value in vars(block).items() if value and key in _LAYOUT}
    changes["baseline"] = block.baseline
    where = experiment.table.where | block.where
    table: Table = replace(experiment.table, **changes, where=where)
    planned = [settings for settings in experiment.planned if not unmet(settings, block.where)]
    planned = planned or experiment.planned  # A data set that only a protocol brings in.
    experiment = replace(
        experiment,
        table=table,
        source=source,
        planned=planned,
        claims=[],
        printed=experiment.printed if block.paper else [],
    )
    groups = [one for one in report.section(experiment, block.methods).groups if one.runs]
    if len(matching := [one for one in groups if one.size in (block.size or [FULL])]) != 1:
        titles = "; ".join(group.title for group in groups) or "none"
        raise UserError(f"{source}: {len(matching)} tables match. Choose one with size and where. There are: {titles}.")
    (group,) = matching
    if block.plot and table.plot:
        plot = replace(table.plot, methods=block.methods)
        panels = panels_of(experiment, group, plot, with_paper=block.paper)
        for other, name in block.beside.items():
            _add_line(panels, report, other, str(name), group, source)
        section = _section_of(report, block.table)
        whole = next((one for one in section.groups if group.runs[0] in one.runs), group)
        caution = Caution(section.caution(whole), section.standing(whole).misleads)
        # The pixels depend on matplotlib's version, so the file carries a digest of what it shows.
        points = [
            (title, name, colour_of(name), [f"{x} {y:.4f}" for x, y, *_ in lines[name]])
            for title, lines in panels.items()
            for name in lines
        ]
        digest, path = hashlib.sha256(repr([points, caution.text]).encode()).hexdigest(), folder / block.plot
        if not path.exists() or Image.open(path).info.get("Description") != digest:
            stale_plots.append(path)
            if write:
                names = [experiment.label(method, group.dataset) for method in block.methods]
                path.write_bytes(drawn(panels, plot, f"{table.title}. {group.title}", names, digest, caution=caution))
        return f"![{formats.markdown(table.title)}. {formats.markdown(group.title)}]({block.plot})"
    pivots = [*pivots_of(experiment, group, block.methods)]
    grids = []
    for pivot in (one for one in pivots if ("minus" in one.caption) == bool(block.baseline)):
        seeds = pivot.usual_seeds or 1
        shown = replace(pivot, rows=dict([*pivot.shown.items()][: block.first]))
        grids.append((formats.markdown(pivot.caption), formats.pivot_markdown(shown, seeds)))
    return "\n\n".join(f"{caption}:\n\n{grid}" if len(grids) > 1 or block.baseline else grid for caption, grid in grids)


def _section_of(report: Report, name: str) -> Section:
    return next(section for section in report.sections if section.experiment.name == name)


def _add_line(panels: Panels, report: Report, other: str, name: str, group: Group, source: str) -> None:
    """The one line that the experiment `other` plots for the same data set and size."""
    section = _section_of(report, other)
    plot = section.experiment.table.plot
    alike = [one for one in section.groups if one.family == group.family and one.runs]
    added = panels_of(section.experiment, alike[0], plot, with_paper=False) if plot and len(alike) == 1 else {}
    if not added or not added.keys() <= panels.keys() or any(len(lines) != 1 for lines in added.values()):
        raise UserError(f"{source}: {other} does not plot one line of these metrics for {group.title}. Name another.")
    for title, lines in added.items():
        (panels[title][name],) = lines.values()


def main() -> None:
    parser = argparse.ArgumentParser(description="Fill the marked blocks of Markdown pages from stored runs.")
    parser.add_argument("pages", type=Path, nargs="*", help="default: README.md and docs/")
    parser.add_argument("--runs", type=Path, default=ROOT / "results", metavar="OUT_DIR", help="default: results")
    parser.add_argument("--config-dir", type=Path, action="append", default=[], metavar="FOLDER")
    arguments = parser.parse_args()
    with command():
        report = Report(arguments.runs, arguments.config_dir)
        for page in arguments.pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
            if refresh(report, page):
                log.info("Refreshed %s", page)


if __name__ == "__main__":
    main()
