"""The papers in their order, as each one's `paper.yaml` presents it."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import yaml

from seqdraw.papers.recipes import FOLDER


@dataclass(frozen=True)
class Paper:
    order: int
    name: str
    title: str
    authors: str
    published: str
    link: str
    tables: list[str]  # the experiments whose scores it prints
    colours: dict[str, str] = field(default_factory=dict)
    fitted_protocols: dict[str, list[str]] = field(default_factory=dict)
    timed_on: str = ""
    timed_tables: dict[str, dict[str, Any]] = field(default_factory=dict)


@cache
def papers() -> list[Paper]:
    found = []
    for path in FOLDER.glob("*/paper.yaml"):
        tables = sorted(table.stem for table in path.parent.glob("*.csv"))
        found.append(Paper(**yaml.safe_load(path.read_text(encoding="utf-8")), tables=tables))
    return sorted(found, key=lambda paper: paper.order)


def printed_tables() -> list[str]:
    return [table for paper in papers() for table in paper.tables]
