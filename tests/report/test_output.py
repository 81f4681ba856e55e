import csv
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from seqdraw.cli.report import main
from seqdraw.papers.catalogue import papers
from seqdraw.report import build
from seqdraw.report.build import write_report
from seqdraw.runs import tracking
from tests.engine.test_tracking import as_dict, of_kind
from tests.engine.wandb_server import KEY, WandbServer
from tests.report.made_up import make_run, make_seeds

NAMES = ["=1+1", "<script>alert(1)</script>", "[a]_b 50% & $x^2$ | \\input{none} #~", "@café 鳥 --x"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links, self.loaded = set(), "", [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        addresses = [value for name, value in attributes if name in ("src", "srcset", "href")]
        (self.links if tag == "a" else self.loaded).extend(addresses)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    out_dir = tmp_path_factory.mktemp("runs")
    for number, name in enumerate(NAMES):
        make_run(out_dir, "noise=0.5", {"top1": 1, "top5": 2}, loss__name=name, tag=NAMES[2], name=f"<i>{number}")
    (out_dir / "<b>broken").mkdir()
    (out_dir / "<b>broken" / "result.json").touch()
    main([str(out_dir)])
    return out_dir / "report"


def test_the_page_stands_alone_and_names_stay_text(written):
    page = Page(written / "index.html")
    assert all(name in page.text for name in [*NAMES, "<i>0", "<b>broken"]) and not page.tags & {"script", "i", "b"}
    assert "img" in page.tags and all(link.startswith("data:image/png") for link in page.loaded)
    assert {link for link in page.links if link[0] != "#"} == {paper.link for paper in papers()}


def test_no_csv_text_is_a_formula_and_numbers_stay_numbers(written):
    with (written / "wswr_table2.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert not [text for row in rows for text in row.values() if isinstance(text, str) and text[:1] in (*"=+-@",)]
    (row,) = (row for row in rows if row["row"].startswith("'=1+1") and row["column"] == "top-5")
    assert (row["mean"], row["seeds"]) == (2, 1)


def test_markdown_keeps_its_columns(written):
    lines = [line for line in (written / "wswr_table2.md").read_text(encoding="utf-8").splitlines() if line[:1] == "|"]
    assert {line.replace("\\|", "").count("|") for line in lines} == {6} and "<" not in "".join(lines)


def test_latex_escapes_names(written):
    text = (written / "wswr_table2.tex").read_text(encoding="ascii")
    assert r"{[}a{]}\_b 50\% \& \$x\textasciicircum{}2\$ \textbar{} \textbackslash{}input\{none\} \#" in text
    assert r"\textless{}script\textgreater{}" in text and r"@caf\'{e} (U+9CE5) -{}-x" in text


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and poppler")
def test_latex_compiles(written):
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "tables.tex"], cwd=written, check=True)
    text = subprocess.check_output(["pdftotext", "tables.pdf", "-"], cwd=written, text=True)
    assert "<script>alert(1)</script>" in text and "50% &" in text


def test_only_tables_with_runs_have_files_and_an_earlier_reports_go(tmp_path, report, no_plots):
    earlier = make_run(tmp_path, "loss=ce noise=1 loss.k=50", {"top1": 1})
    write_report(report(), folder := tmp_path / "report")
    assert {path.name for path in folder.glob("*_*")} == {f"wswr_table3.{kind}" for kind in ("md", "csv", "tex")}
    shutil.rmtree(earlier)
    make_seeds(tmp_path, "loss=ce", [1])
    for name in ("wswr_table1-7.png", "wswr_table1-mine.png"):
        (folder / name).touch()
    write_report(report(), folder)
    endings = (".md", ".csv", ".tex", "-2.tex", "-mine.png")
    assert {path.name for path in folder.glob("*_*")} == {f"wswr_table1{ending}" for ending in endings}


@pytest.mark.parametrize(("folder", "message"), [("", "holds no runs"), ("absent", "is not a folder")])
def test_a_wrong_folder_is_refused(tmp_path, capsys, folder, message):
    with pytest.raises(SystemExit):
        main([str(tmp_path / folder)])
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.integration
def test_publishing_logs_the_page_the_tables_and_the_plots(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_PROJECT", "theirs")
    make_seeds(tmp_path, "loss=ce", [1, 2])
    main([str(tmp_path), "--wandb"])
    (run,) = tmp_path.glob("report/wandb/offline-run-*")
    logged = {key.split(".")[0] for row in of_kind(run, "history") for key in as_dict(row.item)}
    assert {"page", "claims", "wswr_table1", "wswr_table1-1"} <= logged and "asr_table4" not in logged
    assert "report" in [artifact.name for artifact in of_kind(run, "artifact")]
    assert {record.project for record in of_kind(run, "run")} == {"theirs"}
    assert f"wandb sync {run}" in capsys.readouterr().out


@pytest.mark.integration
def test_a_server_that_never_answers_ends_publishing_with_a_message(tmp_path, monkeypatch, capsys, no_plots):
    monkeypatch.delenv("WANDB_MODE")
    for limit in ("SERVER_SECONDS", "CLOSE_SECONDS"):
        monkeypatch.setattr(tracking, limit, 0.5)
    make_seeds(tmp_path, "loss=ce", [1])
    with WandbServer() as server, pytest.raises(SystemExit):
        server.mood = "silent_api"
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        main([str(tmp_path), "--wandb"])
    assert "W&B did not take the report" in capsys.readouterr().err and (tmp_path / "report" / "index.html").exists()


def test_a_pivot_is_one_labelled_table_with_named_columns_and_a_plot(tmp_path, monkeypatch):
    drawn = build.draw_pictures
    monkeypatch.setattr(build, "draw_pictures", lambda one: drawn(one) if one.experiment.name == "pivot" else [])
    for loss in ("ce", "svm"):
        for rate in (0, 0.5):
            make_seeds(tmp_path, f"loss={loss}", [10, 20, 30], noise__rate=rate)
    main([str(tmp_path), "--rows", "loss", "--columns", "noise", "--metric", "top1,top5"])
    folder = tmp_path / "report"
    for path in (path for path in folder.glob("*.tex") if path.name != "tables.tex"):
        text = path.read_text()
        assert text.count(r"\begin{table}") == 1 and rf"\label{{tab:{path.stem}}}" in text and "(n=3)" not in text
    assert r"loss & noise 0 & noise 0.5 \\" in (folder / "pivot-2.tex").read_text()
    assert "over 3 seeds" in (folder / "pivot.tex").read_text()
    assert (folder / "pivot-1.pdf").read_bytes().startswith(b"%PDF") and (folder / "pivot-1.png").exists()
