"""The tables of Feng et al., and ours for choosing on a validation split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from seqdraw.report.methods import DEFAULT_M, wswr_with
from seqdraw.report.papers import Printed
from seqdraw.report.runs import Run
from seqdraw.report.sheets import Cell, Sheet, Table, heading, labelled, measured, printed, score_cell, worth_showing
from seqdraw.report.studies import Study, studies_of

BASELINES = ("ce", "svm", "bitonic", "neuralsort", "softsort")
LOSSES = (*BASELINES, "wswr", "wswr_exact")
NOISE_LEVELS = tuple(step / 10 for step in range(11))
TRAJECTORIES = (1, 10, 100, 1000, 10_000)
FRACTIONS = (0.05, 0.1, 0.25, 0.5, 1)
_PLAIN_WSWR = f"Plain wswr has m = {DEFAULT_M}."
IMAGENET_LOSSES = ("ce", "svm", "wswr", wswr_with(1000), "wswr_exact")


def wswr_tables(runs: list[Run]) -> Iterator[Table]:
    runs = [run for run in runs if run.settings["task.name"] == "classification"]
    tested = [run for run in runs if not run.settings["dataset.val_fraction"]]
    small = [run for run in tested if run.settings["dataset.name"] != "imagenet"]

    def with_k(chosen: list[Run], k: int, noise: float | None = None) -> list[Run]:
        return [
            run for run in chosen if run.settings.get("loss.k", 5) == k and noise in (None, run.settings["noise.rate"])
        ]

    default_m = [run for run in with_k(small, 5) if run.settings.get("loss.m", DEFAULT_M) == DEFAULT_M]
    studies = studies_of(default_m, ["cifar100"], "noise.rate")
    sheets = _by_level("wswr_table1", studies, LOSSES, NOISE_LEVELS, "noise")
    yield Table("wswr_table1", "WSWR Table 1: accuracy under label noise", studies, sheets)

    studies = studies_of(with_k(small, 5, 0.5), ["cifar100"])
    methods = (*BASELINES, *map(wswr_with, TRAJECTORIES), "wswr_exact")
    sheets = [_with_speed("wswr_table2", study, methods, 5) for study in worth_showing(studies)]
    yield Table("wswr_table2", "WSWR Table 2: speed and the number of trajectories, at noise 0.5", studies, sheets)

    studies = studies_of(with_k(small, 50, 1), ["cifar100"])
    sheets = [_with_speed("wswr_table3", study, LOSSES, 50) for study in worth_showing(studies)]
    yield Table("wswr_table3", "WSWR Table 3: k = 50, at noise 1", studies, sheets)

    studies = studies_of(with_k(tested, 5), ["imagenet"], "dataset.fraction")
    studies = [study for study in studies if study.dataset == "imagenet" or len(study.levels()) > 1]
    sheets = _by_level("wswr_table4", studies, IMAGENET_LOSSES, FRACTIONS, "fraction")
    yield Table("wswr_table4", "WSWR Table 4: subsets of ImageNet", studies, sheets)

    if studies := studies_of(run for run in runs if run.settings["dataset.val_fraction"]):
        yield Table("validation", "Ours: choices on a validation split", studies, [*map(_on_validation, studies)])


def _by_level(
    table: str, studies: list[Study], expected: Sequence[str], levels: Sequence[float], corner: str
) -> list[Sheet]:
    return [
        Sheet(
            study,
            f"Test {heading(metric)} accuracy, in percent",
            corner,
            [*map(labelled, study.methods(expected))],
            {
                f"{level:g}": [score_cell(table, study, method, metric, level) for method in study.methods(expected)]
                for level in study.levels(levels)
            },
            (_PLAIN_WSWR,),
        )
        for study in worth_showing(studies)
        for metric in ("top1", "top5")
    ]


def _with_speed(table: str, study: Study, expected: Sequence[str], k: int) -> Sheet:
    timed = Counter(run.hardware for run in study.runs if run.speed and len(run.hardware) == 1)
    hardware = max(timed, key=lambda kind: (timed[kind], sorted(kind)), default=None)

    def speed(method: str) -> Cell:
        runs = study.at(method)
        lacking = "on other hardware" if any(run.speed for run in runs) else "not timed"
        return measured(runs, lambda run: run.speed if run.hardware == hardware else None, lacking)

    def row(method: str) -> list[Cell]:
        own, base = speed(method), speed("ce")
        paper, paper_base = (printed(table, study, name, "speed") for name in (method, "ce"))
        relative = replace(
            own,
            values=tuple(value / fmean(base.values) for value in own.values if base.values),
            left_out=own.left_out
            | ({"with no ce to compare": len(own.values)} if own.values and not base.values else {}),
            paper=Printed(paper.value / paper_base.value) if paper and paper_base else None,
            digits=2,
        )
        scores = [score_cell(table, study, method, metric) for metric in ("top1", f"top{k}")]
        return [*scores, replace(own, paper=paper), relative]

    ours = f"Our speeds are on {min(hardware)}. " if hardware else ""
    return Sheet(
        study,
        "Test accuracy in percent, and training speed",
        "loss",
        ["top-1", f"top-{k}", "steps per second", "speed over ce"],
        {labelled(method): row(method) for method in study.methods(expected)},
        (
            _PLAIN_WSWR,
            f"{ours}The paper's speeds are on a V100, and are never scored.",
        ),
    )


def _on_validation(study: Study) -> Sheet:
    metrics = ("val_top1", f"val_top{study.shared['loss.k']}")
    rows = {method: [score_cell(None, study, method, metric) for metric in metrics] for method in study.methods()}
    remark = "Runs with a validation split are for choosing, so their test scores are in no table."
    return Sheet(study, "Accuracy in percent", "loss", [*map(heading, metrics)], rows, (remark,))
