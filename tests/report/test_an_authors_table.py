"""A table for somebody else's paper has their names and their caption, and no word of ours."""

import pytest
import yaml

from seqdraw.errors import UserError
from seqdraw.report.build import Report, write_report
from seqdraw.report.experiments import Plot
from seqdraw.report.plots import figure_of, panels_of
from tests.report.made_up import make_seeds, pivots

GRID = {"dataset": "cifar100", "protocol": "laptop", "noise": 0.5, "seed": [0, 1]}


@pytest.fixture
def authors(tmp_path):
    """Builds the report of an experiment whose runs are also cells of WSWR's Tables 1 and 2."""
    for loss, scores in {"ce": [50, 52], "wswr_exact": [60, 64]}.items():
        make_seeds(tmp_path / "runs", f"protocol=laptop loss={loss} noise=0.5", scores)

    def build(losses=("ce", "wswr_exact"), **table):
        file = tmp_path / "mine" / "experiment" / "study.yaml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(
            yaml.safe_dump({"grids": [GRID | {"loss": [*losses]}], "table": {"metrics": ["top1"], **table}})
        )
        return Report(tmp_path / "runs", [tmp_path / "mine"])

    return build


def panels(report, name):
    (section,) = (one for one in report.sections if one.experiment.name == name)
    (group,) = (one for one in section.groups if one.runs)
    return panels_of(section.experiment, group, section.experiment.table.plot, with_paper=True)


def titles(report, name):
    figure = figure_of(panels(report, name), Plot("noise"), "")
    return [" ".join(axes.get_title().split()) for axes in figure.axes]


def test_the_names_stand_in_the_table_the_differences_and_the_plot(authors):
    report = authors(names={"ce": "Cross-entropy", "wswr_exact": "WSWR"}, baseline="ce", plot={"x": "method"})
    scores, differences = pivots(report, "study")
    assert {name: row[0].mean for name, row in scores.shown.items()} == {"Cross-entropy": 51, "WSWR": 62}
    assert [*differences.shown] == ["WSWR"] and "minus Cross-entropy," in differences.caption
    assert [point[:2] for point in panels(report, "study")["top-1"]["mean"]] == [("Cross-entropy", 51), ("WSWR", 62)]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"wswr_exakt": "WSWR"}, "Did you mean wswr_exact"),
        ({"ce": "A", "wswr_exact": "A"}, "calls both ce and wswr_exact A"),
        ({"wswr_exact": "ce"}, "calls both wswr_exact and ce ce"),
        ({"ce": None}, "Write text"),
    ],
)
def test_a_name_that_would_be_lost_is_refused(authors, names, message):
    with pytest.raises(UserError, match=message):
        pivots(authors(names=names), "study")


def test_our_marks_stand_only_beside_a_papers_scores(authors, tmp_path):
    report = authors(plot={"x": "method"})
    assert [*pivots(report, "study")[0].shown] == ["ce", "wswr_exact"] and titles(report, "study") == ["top-1"]
    reviewers = Report(tmp_path / "runs")
    assert "wswr_exact [ours]" in pivots(reviewers, "wswr_table1")[0].columns
    assert "wswr_exact [ours]" in panels(reviewers, "wswr_table1")["top-1"]
    assert "top-1: this repo's runs" in titles(reviewers, "wswr_table1")


def test_the_title_and_the_notes_are_the_whole_caption(authors, tmp_path, no_plots):
    write_report(authors(title="Accuracy at 50% noise.", notes="Two seeds.", baseline="ce"), tmp_path / "report")
    scores, differences = ((tmp_path / "report" / name).read_text() for name in ("study.tex", "study-2.tex"))
    assert r"\caption{Accuracy at 50\% noise. Two seeds.}" in scores
    assert scores.startswith("% cifar100, laptop. Top-1 at the last epoch.")
    assert "minus ce" in next(line for line in differences.splitlines() if line.startswith(r"\caption"))


def test_an_authors_report_has_a_table_and_a_plot_and_nothing_of_the_papers(authors, tmp_path):
    folder = tmp_path / "report"
    folder.mkdir()
    for earlier in ("tables.tex", "claims.csv", "wswr_table1.md"):
        (folder / earlier).touch()
    report = authors()
    write_report(report, folder)
    own = {"study.md", "study.csv", "study.tex", "study-1.png", "study-1.pdf"}
    assert {path.name for path in folder.iterdir()} == own | {"index.html", "runs.csv", "tables.tex"}
    page = (folder / "index.html").read_text(encoding="utf-8")
    assert not [word for word in ("Feng", "Dou et", "[ours]", "this repo", "Our own") if word in page]
    assert not report.in_no_table and not report.verdicts


def test_a_papers_table_that_the_author_ran_keeps_the_runs_that_it_shares(authors, tmp_path):
    make_seeds(tmp_path / "runs", "protocol=laptop loss=svm noise=0.3", [40, 42])
    make_seeds(tmp_path / "runs", "protocol=laptop loss=ce noise=0.5", [70, 72], loss__name="mine")
    report = authors(losses=["ce", "wswr_exact", "mine"])
    assert [one.experiment.name for one in report.shown] == ["study", "wswr_table1"]
    (section,) = (one for one in report.sections if one.experiment.name == "wswr_table1")
    assert not section.left_out and "mine" in section.pivots_with_runs[0].columns
