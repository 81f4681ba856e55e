"""The papers' figures, by method, level and metric. `printed/` has them as printed, misprints included."""

import csv
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from seqdraw.report.methods import ASR, asr_from, wswr_with

_METRICS = {f"r{k}": f"recall@{k}" for k in (1, 2, 4, 8, 10, 100)} | {"batches_per_s": "speed", "loss": "train_loss"}
_METRICS |= {name: name for name in ("top1", "top5", "top50", "nmi", "f1")}
# By the printed text, which each table has once.
_CORRECTIONS = {
    ("asr_table2", "0.0881"): "0.881",
    ("asr_table3", "0.0.7145"): "0.7145",
    ("asr_table3", "0.9447"): "0.8737",  # R@10 and R@100 are swapped.
    ("asr_table3", "0.8737"): "0.9447",
}


class Printed(NamedTuple):
    value: float
    misprint: str | None = None


@cache
def figures(table: str) -> dict[tuple[str, str, Any, str], Printed]:
    """By data set, method, level and metric. Scores are in percent."""
    with (Path(__file__).parent / "printed" / f"{table}.csv").open(newline="") as file:
        return dict(item for row in csv.DictReader(file) for item in _of_row(table, row))


def _of_row(table: str, row: dict[str, str]) -> Iterator[tuple[tuple[str, str, Any, str], Printed]]:
    if table == "asr_table4":
        yield ("cub", ASR, None, _METRICS[row["metric"]]), Printed(float(row["best_epoch"]))
        return
    if table == "asr_table2":
        dataset, method = "cub", asr_from(row.pop("init"))
    elif table == "asr_table3":
        dataset, method = row.pop("dataset"), f"{row.pop('sampler')} + {row.pop('loss')}"
    else:
        dataset, method = "imagenet" if table == "wswr_table4" else "cifar100", row.pop("loss")
        method = wswr_with(int(m)) if (m := row.pop("m", "")) else method
    level = row.pop("noise", None) or row.pop("fraction", None)
    for column, text in row.items():
        if text:
            corrected = _CORRECTIONS.get((table, text))
            value = float(corrected or text) * (100 if table.startswith("asr") and column != "loss" else 1)
            key = (dataset, method, level and float(level), _METRICS[column])
            yield key, Printed(round(value, 6), corrected and text)
