"""The training speeds that the papers print, for a dry run on a machine that has not been timed."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from seqdraw.papers.catalogue import papers
from seqdraw.papers.printed import PrintedScore, printed_scores
from seqdraw.papers.recipes import FOLDER, locked_method


class Speed(NamedTuple):
    steps_per_second: float
    device: str


def printed_speed(settings: Mapping[str, Any]) -> Speed | None:
    """Returns the speed of a run that has a paper's recipe, if the paper prints one for its data set and its loss."""
    matching = (speed for score, shared, speed in _printed_speeds() if _is_of(score, shared, settings))
    return next(matching, None)


@cache
def _printed_speeds() -> list[tuple[PrintedScore, dict[str, Any], Speed]]:
    """Returns each with its row and the settings that its table's rows share. A sweep asks once for every run."""
    return [
        (score, shared, Speed(score.value, paper.timed_on))
        for paper in papers()
        for table, shared in paper.timed_tables.items()
        for score in printed_scores(next(FOLDER.glob(f"*/{table}.csv")))
        if score.metric == "steps_per_second"
    ]


def _is_of(score: PrintedScore, shared: Mapping[str, Any], settings: Mapping[str, Any]) -> bool:
    name, dataset = score.settings["method"].partition(" ")[0], score.settings["dataset.name"]
    usual = {key: values[0] for key, values in locked_method("loss", name, dataset).items()}
    named = {f"loss.{key}": float(value) for key, value in re.findall(r"(\w+)=([\d.]+)", score.settings["method"])}
    wanted = {"loss.name": name, "dataset.name": dataset, **usual, **named, **shared}
    return all(settings.get(key, value) == value for key, value in wanted.items())
