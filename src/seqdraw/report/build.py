"""Puts a report together and writes its files."""

import base64
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import jinja2
from PIL import Image

from seqdraw.files import atomic_write
from seqdraw.papers.catalogue import printed_tables
from seqdraw.report import formats, latex
from seqdraw.report.agreement import Agreement, agreement_frame, agreements
from seqdraw.report.answers import answers_by_paper
from seqdraw.report.claims import Verdict, verdicts_on
from seqdraw.report.commands import remainder_of
from seqdraw.report.experiment_files import read_experiments
from seqdraw.report.experiments import Conditions, Experiment, Table
from seqdraw.report.groups import FULL, grouped, size_of
from seqdraw.report.matching import Matcher
from seqdraw.report.methods import Namer, as_text
from seqdraw.report.options import Options
from seqdraw.report.pivots import axis_values, pivots_of
from seqdraw.report.runs import Run, as_frame, read_runs
from seqdraw.report.sections import Picture, Section
from seqdraw.report.selection import selected


class Report:
    def __init__(
        self,
        out_dir: Path,
        config_dirs: Sequence[Path] = (),
        own_table: Experiment | None = None,
        where: Conditions | None = None,
    ) -> None:
        self.out_dir, self.options = out_dir, Options(config_dirs)
        self.experiments = read_experiments(self.options)
        runs, self.skipped = read_runs(out_dir)
        self.runs = selected(runs, where or {})
        self.frame = as_frame(self.runs)
        matcher = Matcher(self.experiments, self.options)
        self._fits = {run: matcher.fits(run) for run in self.runs}
        self.own_table, self._settings = own_table, {key for run in self.runs for key in run.settings}

    @cached_property
    def sections(self) -> list[Section]:
        sections = [*map(self.section, [*filter(None, [self.own_table]), *self.experiments])]
        every = [one for section in sections for one in section.agreements]
        for section in sections:
            section.every_agreement = every
            section.verdicts = [_judged(verdict, section) for verdict in section.verdicts]
        return sections

    @cached_property
    def is_an_authors(self) -> bool:
        """Whether a user's experiment has runs. The report then leaves out what has none."""
        own = [one for one in self.sections if not one.experiment.built_in and one.experiment.planned]
        return any(section.pivots_with_runs for section in own)

    @property
    def shown(self) -> list[Section]:
        return [
            one for one in self.sections if not (self.is_an_authors and one.experiment.built_in) or one.pivots_with_runs
        ]

    def section(self, experiment: Experiment, chosen: Sequence[str] = ()) -> Section:
        table = self._with_brought_keys(experiment.table)
        experiment = replace(experiment, table=table)
        # A table may wait for runs of another task, so the built-in tables' metrics are known too.
        built_in = [one for one in self.experiments if one.built_in]
        awaited = [name for one in built_in for name in one.table.metrics] if experiment.planned else []
        experiment.check_keys(self._settings, [*awaited, *(name for run in self.runs for name in run.metrics)])
        fits = {run: found[experiment.name] for run, found in self._fits.items() if experiment.name in found}
        groups, left_out = grouped(experiment, self.runs, fits, self.options)
        # A baseline from the other axis makes that the compared one.
        if table.baseline and not experiment.claims:
            for axis in table.axes:
                if any(table.baseline[0] in map(as_text, axis_values(group, table, axis)) for group in groups):
                    table = replace(table, compare=axis)
                    experiment = replace(experiment, table=table)
        values = {axis: [one for group in groups for one in axis_values(group, table, axis)] for axis in table.axes}
        if "method" in values and experiment.planned:  # A claim may wait for runs of a built-in method.
            values["method"] += self._built_in_methods
        has_runs = any(group.runs for group in groups)
        experiment.check_values(values, [*chosen, *table.baseline] if has_runs else chosen)
        if has_runs:
            experiment.check_printed_names(one for found in values.values() for one in found)
        # A table with no runs shows the paper's figures, unless smaller runs on its data set show them already.
        ran = {group.dataset for group in groups if group.runs}
        shown = [group for group in groups if group.runs or (experiment.printed and group.dataset not in ran)]
        pivots = [pivot for group in shown for pivot in pivots_of(experiment, group, chosen)]
        found = [one for group in groups if group.runs and experiment.printed for one in agreements(experiment, group)]
        verdicts = [verdict for claim in experiment.claims for verdict in verdicts_on(claim, table, groups, found)]
        return Section(experiment, groups, left_out, pivots, verdicts, found)

    def _with_brought_keys(self, table: Table) -> Table:
        """A method that brings settings of other groups is one with them, and so stands in one table with the rest."""
        if table.select or not table.axes or table.compared not in ("method", "loss.name", "sampler.name"):
            return table
        namer = Namer(table.compared, self.options)
        brought = {key for run in self.runs for key in namer.brought_keys(run.settings)} & self._settings
        return replace(table, method_keys=sorted({*table.method_keys, *(brought - {*table.axes})}))

    @property
    def agreements(self) -> list[Agreement]:
        return [one for section in self.sections for one in section.agreements]

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for section in self.shown for verdict in section.verdicts]

    @cached_property
    def in_no_table(self) -> dict[Run, str]:
        """Each with why the experiment of the nearest grid leaves it out."""
        found = {}
        for run, fits in self._fits.items():
            if all(run in section.left_out for section in self.sections):
                gridded = [one for one in self.sections if one.experiment.name in fits]
                nearest = min(gridded, key=lambda one: fits[one.experiment.name].rank)
                found[run] = f"Not in {nearest.experiment.title}, because {nearest.left_out[run]}."
        return found

    @property
    def census(self) -> str:
        sizes = Counter({FULL: 0} | Counter(map(size_of, self.runs)))
        statuses = Counter(run.status for run in self.runs)
        by_size, by_status = (", ".join(f"{n} {word}" for word, n in counts.items()) for counts in (sizes, statuses))
        return f"{len(self.runs)} runs: {by_size}. {by_status or 'None finished'}."

    @cached_property
    def _built_in_methods(self) -> set[str]:
        method = Namer("method", self.options)
        return {method(cell) for experiment in self.experiments if experiment.built_in for cell in experiment.planned}


def _judged(verdict: Verdict, section: Section) -> Verdict:
    """Adds how far its runs agree with the paper. If they mislead, there is no verdict."""
    if verdict.group is None:
        return verdict
    standing = section.standing(verdict.group)
    verdict = replace(verdict, reliability=standing.reliability)
    return verdict.untested() if standing.misleads else verdict


def draw_pictures(section: Section) -> list[Picture]:
    """The paper's scores stand under those of the most trustworthy runs."""
    from seqdraw.report.plots import Caution, drawn, figure_of, panels_of, saved  # matplotlib is slow to import.

    experiment, pictures, leading = section.experiment, list[Picture](), section.leading
    plot = experiment.table.plot
    if not plot:
        return []
    for group in section.groups:
        panels = panels_of(experiment, group, plot, with_paper=group in leading)
        if panels:
            methods = plot.methods or axis_values(group, experiment.table, experiment.table.compared)
            names = [experiment.label(method, group.dataset) for method in methods]
            title = f"{experiment.title}. {group.title}"
            caution = Caution(section.caution(group), section.standing(group).misleads)
            figure = figure_of(panels, plot, title, names, caution)
            png, pdf = saved(figure, "png", caution.text), saved(figure, "pdf")
            narrow = drawn(panels, plot, title, names, caution.text, caution=caution, narrow=True)
            pictures.append(Picture(f"{experiment.file}-{len(pictures) + 1}", group, png, pdf, narrow))
    return pictures


def write_report(report: Report, folder: Path) -> list[Path]:
    """Returns the files, the page first."""
    verdicts = formats.verdict_frame(report.verdicts)
    files: dict[str, str | bytes] = {"index.html": "", "runs.csv": formats.as_csv(report.frame)}
    if report.verdicts:
        files["claims.md"] = f"# Claims\n\n{formats.frame_markdown(verdicts)}\n"
        files["claims.csv"] = formats.as_csv(verdicts)
    if report.agreements or not report.is_an_authors:
        files["agreement.csv"] = formats.as_csv(agreement_frame(report.agreements))
    tables = []
    for section in report.sections:
        experiment, pivots = section.experiment, section.pivots_with_runs
        if not pivots:
            continue
        section.pictures = draw_pictures(section)
        files[f"{experiment.file}.md"] = formats.as_markdown(experiment.title, pivots)
        files[f"{experiment.file}.csv"] = formats.as_csv(formats.cell_frame(pivots))
        for number, pivot in enumerate(pivots, 1):
            tables.append(experiment.file if number == 1 else f"{experiment.file}-{number}")
            files[f"{tables[-1]}.tex"] = latex.as_latex(experiment, pivot, tables[-1])
        for picture in section.pictures:
            files |= {f"{picture.name}.png": picture.png, f"{picture.name}.pdf": picture.pdf}
    files["tables.tex"] = latex.latex_document(tables)
    files["index.html"] = _page(report)
    folder.mkdir(parents=True, exist_ok=True)
    _remove_earlier_tables(report, folder)
    for name, content in files.items():
        with atomic_write(folder / name) as file:
            file.write(content.encode() if isinstance(content, str) else content)
    return [folder / name for name in files]


def _remove_earlier_tables(report: Report, folder: Path) -> None:
    """They may show runs that are gone."""
    names = "|".join(["claims", "agreement", *(re.escape(section.experiment.file) for section in report.sections)])
    # Only in a report's folder: elsewhere a CSV of that name may be an experiment's printed scores.
    if not (folder / "tables.tex").exists():
        return
    for path in folder.iterdir():
        if re.fullmatch(rf"({names})(\.(md|csv|tex)|-\d+\.(png|pdf|tex))", path.name):
            path.unlink()


def _embedded(png: bytes) -> str:
    """Returns a plot as base64, in 256 colours, which takes a third of the bytes."""
    image, content = Image.open(io.BytesIO(png)), io.BytesIO()
    image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(content, "png", dpi=image.info["dpi"])
    return base64.b64encode(content.getvalue()).decode()


def _page(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["embedded"] = _embedded
    templates.filters["remainder"] = lambda section: remainder_of(section, report.out_dir, report.options)
    templates.globals["size_of"] = size_of
    others = [one for one in report.shown if one.experiment.name not in printed_tables()]
    return templates.get_template("index.html").render(
        report=report,
        papers=[(paper, answers) for paper, answers in answers_by_paper(report.shown) if answers],
        yours=[one for one in others if not one.experiment.built_in],
        ours=[one for one in others if one.experiment.built_in],
        legend=formats.LEGEND,
    )
