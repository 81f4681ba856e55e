"""Which runs lead a table, and how the plots of the others are marked."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from PIL import Image

from seqdraw.papers.recipes import FOLDER
from seqdraw.report.build import draw_pictures, write_report
from seqdraw.report.experiments import Plot
from seqdraw.report.plots import figure_of, panels_of
from tests.report.made_up import cell, make_run, make_seeds

PRINTED = pd.read_csv(FOLDER / "wswr" / "wswr_table1.csv").query("`noise.rate` == 0.5").set_index("method")
SMALL = {"laptop": "protocol=laptop", "reduced": "trainer.epochs=3"}  # by the label that the runs get
WARNING_GROUND = (0xFF, 0xE3, 0xD3)


def ranked(out_dir, protocol, sign, seeds=1):
    """Three baselines in the paper's order, or in its reverse."""
    for loss in ("ce", "svm", "softsort"):
        scores = {metric: 50 + sign * PRINTED[metric][loss] / 10 for metric in ("top1", "top5")}
        for seed in range(seeds):
            make_run(out_dir, f"{SMALL[protocol]} loss={loss}", scores, protocol=protocol, noise__rate=0.5, seed=seed)


def section_of(report, name="wswr_table1"):
    return next(section for section in report.sections if section.experiment.name == name)


@pytest.mark.parametrize(("agreeing", "reversed_"), [("laptop", "reduced"), ("reduced", "laptop")])
def test_measured_agreement_chooses_the_protocol_and_a_full_size_run_comes_before_it(
    tmp_path, report, agreeing, reversed_
):
    ranked(tmp_path, agreeing, 1)
    ranked(tmp_path, reversed_, -1, seeds=2)
    make_seeds(tmp_path, "loss=svm", ["running"])
    section = section_of(report())
    assert [group.size for group in section.leading] == [agreeing]
    assert [group.size for group in section.groups if section.standing(group).misleads] == [reversed_]
    make_seeds(tmp_path, "loss=ce", [1])
    assert [group.size for group in section_of(report()).leading] == ["full size", agreeing]


def test_runs_that_cannot_be_checked_say_so_and_lead_misleading_ones(tmp_path, report):
    ranked(tmp_path, "laptop", -1)
    make_seeds(tmp_path, "trainer.epochs=3 loss=ce", [1], protocol="reduced", noise__rate=0.3)
    section = section_of(report())
    (leader,) = section.leading
    assert leader.size == "reduced" and "may mislead" in section.caution(leader)


def test_a_protocol_that_misleads_in_one_table_is_marked_in_another(tmp_path, report):
    ranked(tmp_path, "reduced", -1)
    make_seeds(tmp_path, "trainer.epochs=3 loss=ce", [1], protocol="reduced", noise__rate=1, loss__k=50)
    section = section_of(report(), "wswr_table3")
    (group,) = (one for one in section.groups if one.runs)
    assert not section.agreements and section.caution(group).startswith("Misleading")
    assert [one.runs for one in section.leading] == [[]]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_mark_is_in_the_images_themselves(tmp_path, report, sign):
    ranked(tmp_path, "reduced", sign)
    (picture,) = draw_pictures(section_of(report()))
    for content in (picture.png, picture.narrow_png):
        image = Image.open(io.BytesIO(content)).convert("RGB")
        marked = sum(count for count, colour in image.getcolors(1 << 24) if colour == WARNING_GROUND)
        assert (marked > 5000) == (sign < 0)


def unfolded(report, folder):
    """The page's text, less its folds and all that follows the papers' tables."""
    page = write_report(report, folder)[0].read_text(encoding="utf-8").partition("Our own experiments")[0]
    while "<details" in page:
        page = re.sub(r"<details(?:(?!<details).)*?</details>", "", page, flags=re.DOTALL)
    return " ".join(re.sub(r"<[^>]*>", " ", page).split())


@pytest.mark.parametrize("sign", [1, -1])
def test_a_misleading_protocol_is_only_in_a_fold(tmp_path, report, no_plots, sign):
    ranked(tmp_path, "laptop", sign)
    assert ("cifar100, laptop" in unfolded(report(), tmp_path / "report")) == (sign > 0)


def test_a_lone_full_size_run_stands_beside_the_print_with_the_smaller_runs_after_it(tmp_path, report, no_plots):
    ranked(tmp_path, "laptop", 1)
    make_run(tmp_path, "loss=wswr noise=0.5", {"top1": 59.5, "top5": 87.4})
    text = unfolded(report(), tmp_path / "report")
    before, found, after = text.partition("87.4 (n=1) -0.6 88.0")
    assert found and "59.5 (n=1) -0.5 60.0" in before and "cifar100, laptop" in after.partition("WSWR Table 2")[0]


def test_smaller_images_have_a_table_of_their_own_beside_the_print(tmp_path, report):
    make_run(tmp_path, "dataset=cars dataset.image_size=112 sampler=semihard", {"recall@1": 60})
    section = section_of(report(), "asr_table3")
    (pivot,) = section.pivots_with_runs
    found = cell(pivot, "semihard + triplet", "R@1")
    assert pivot.group in section.leading and section.caution(pivot.group).startswith("Not the paper's size")
    assert (pivot.group.title, found.values, found.difference) == ("cars, custom", (60,), None) and found.paper


@pytest.mark.parametrize(("rates", "joined"), [((0, 0.1, 0.5), [(0, 0.1)]), ((0, 1), [])])
def test_a_line_joins_only_neighbouring_levels(tmp_path, report, rates, joined):
    for rate in rates:
        make_seeds(tmp_path, "loss=ce", [50], noise__rate=rate)
    section = section_of(report())
    plot = section.experiment.table.plot
    panels = panels_of(section.experiment, section.groups[0], plot, with_paper=False)
    x, y = figure_of(panels, plot, "").axes[0].lines[0].get_data()
    assert [(x[at], x[at + 1]) for at in range(len(x) - 1) if np.isfinite(y[at] + y[at + 1])] == joined
    assert [level for level, score in zip(x, y, strict=True) if score == 50] == list(rates)


def looks(*names):
    figure = figure_of({"top-1": {name: [(0, 1, 1, 1), (1, 2, 2, 2)] for name in names}}, Plot("noise"), "", names)
    lines = figure.axes[0].lines
    return {name: (to_hex(line.get_color()), line.get_linestyle()) for name, line in zip(names, lines, strict=True)}


def test_a_method_keeps_its_colour_whatever_stands_beside_it():
    names = ["ce", "svm", "bitonic", "neuralsort", "softsort", "wswr", "wswr_exact [ours]", "mine"]
    together, others = looks(*names), looks("yours", "wswr (m=10)", *names[:0:-2])
    assert len(set(together.values())) == len(names)
    assert all(others[name] == together[name] for name in others.keys() & together.keys())
    assert others["wswr (m=10)"] == (together["wswr"][0], "--")


def test_a_dot_has_its_methods_colour():
    figure = figure_of({"top-1": {"mean": [(name, 1, 0, 2) for name in ("wswr", "svm")]}}, Plot("method"), "")
    assert [to_hex(line.get_color()) for line in figure.axes[0].lines] == [
        one[0] for one in looks("wswr", "svm").values()
    ]
