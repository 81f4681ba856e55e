"""The tables of Dou et al., and the dips of their Figure 2."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from seqdraw.report.methods import ASR, DEFAULT_INIT, asr_from, method_of
from seqdraw.report.runs import Run
from seqdraw.report.sheets import Cell, Sheet, Table, heading, labelled, measured, printed, score_cell, worth_showing
from seqdraw.report.statistics import deepest_dip, peak_epoch
from seqdraw.report.studies import Study, studies_of

INITS = ("uniform_low", "uniform_high", "normal_low", "normal_high", "random", "distance")
HEURISTICS = ("semihard + triplet", "distance + triplet")
CONTROLS = ("asr_frozen + triplet", "asr_random + triplet")
SAMPLERS = (ASR, "asr_ppo + margin", "asr_reinforce + triplet", *HEURISTICS, *CONTROLS)
METRICS = ("recall@1", "recall@2", "recall@4", "recall@8", "nmi", "f1")
_LONG_EPOCHS = 150


def asr_tables(runs: list[Run]) -> Iterator[Table]:
    runs = [run for run in runs if run.settings["task.name"] == "retrieval"]
    short = [run for run in runs if run.protocol != "paper" or run.settings["trainer.epochs"] != _LONG_EPOCHS]

    def like_cub(run: Run) -> bool:
        return run.settings["dataset.name"] not in ("cars", "sop")

    studies = studies_of([run for run in short if like_cub(run) and method_of(run) in map(asr_from, INITS)], ["cub"])
    sheets = [sheet for study in worth_showing(studies) for sheet in _by_init(study)]
    yield Table("asr_table2", "ASR Table 2: the first distribution", studies, sheets)

    default_init = [run for run in short if run.settings.get("sampler.init", DEFAULT_INIT) == DEFAULT_INIT]
    studies = studies_of(default_init, ["cub", "cars", "sop"])
    yield Table("asr_table3", "ASR Table 3: samplers", studies, [*map(_by_sampler, worth_showing(studies))])

    long = [run for run in runs if like_cub(run) and method_of(run) == ASR]
    studies = _longest(studies_of([run for run in long if run.protocol != "paper" or run not in short], ["cub"]))
    yield Table("asr_table4", "ASR Table 4: a long run", studies, [*map(_peaks, worth_showing(studies))])


def _longest(studies: list[Study]) -> list[Study]:
    """Of each data set and size. The shorter runs are the other tables'."""

    def epochs(study: Study) -> int:
        return study.shared.get("trainer.epochs", 0)

    return [
        study
        for study in studies
        if epochs(study) == max(epochs(other) for other in studies if other.family == study.family)
    ]


def _by_init(study: Study) -> Iterator[Sheet]:
    columns = (*METRICS, "train_loss")
    rows = {init: [score_cell("asr_table2", study, asr_from(init), metric) for metric in columns] for init in INITS}
    remarks = (
        "The training loss is shown and not scored.",
        "The paper's caption names normal_high as the best, where its figures say normal_low.",
    )
    yield Sheet(study, "Test scores at the last epoch, in percent", "init", [*map(heading, columns)], rows, remarks)
    if any(run.status == "finished" for run in study.runs):
        for caption, statistic, lacking in (
            ("Depth of each curve's deepest dip, in points", lambda curve: deepest_dip(curve).depth, "with no curve"),
            ("Epoch of that dip", lambda curve: deepest_dip(curve).epoch, "with no dip"),
        ):
            rows = {
                init: [_of_curves(study.at(asr_from(init)), metric, statistic, lacking) for metric in METRICS]
                for init in INITS
            }
            yield Sheet(study, caption, "init", [*map(heading, METRICS)], rows)


def _of_curves(runs: list[Run], metric: str, statistic: Callable[..., float | None], lacking: str) -> Cell:
    return measured(runs, lambda run: statistic(curve) if (curve := run.curve(metric)) else None, lacking)


def headline_metrics(study: Study) -> tuple[str, ...]:
    return ("recall@10", "recall@100", "nmi", "f1") if study.dataset == "sop" else ("recall@1", "recall@4", "nmi", "f1")


def _by_sampler(study: Study) -> Sheet:
    metrics = headline_metrics(study)
    rows = {
        labelled(method): [score_cell("asr_table3", study, method, metric) for metric in metrics]
        for method in study.methods(SAMPLERS)
    }
    return Sheet(study, "Test scores at the last epoch, in percent", "sampler + loss", [*map(heading, metrics)], rows)


def _peaks(study: Study) -> Sheet:
    cells = [
        replace(
            _of_curves(study.at(ASR), metric, peak_epoch, "with no curve"),
            paper=printed("asr_table4", study, ASR, metric),
            scored=study.is_full,
        )
        for metric in METRICS
    ]
    remark = "A statistic of the test curves. No result here is taken at its peak."
    return Sheet(
        study, "The epoch at which each peaks", "sampler + loss", [*map(heading, METRICS)], {ASR: cells}, (remark,)
    )
