"""What an experiment lacks at full size, and the command that trains it where the report will find it."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from statistics import mode

from seqdraw.config.overrides import quoted
from seqdraw.report.groups import FULL
from seqdraw.report.matching import departures
from seqdraw.report.methods import Namer
from seqdraw.report.options import Options, Settings
from seqdraw.report.runs import Run
from seqdraw.report.sections import Section

_USUAL_FOLDER = Path("runs")


@dataclass(frozen=True)
class Remainder:
    missing: int
    planned: int
    command: str


def remainder_of(section: Section, out_dir: Path, options: Options) -> Remainder:
    """The command is the whole experiment's, since training skips the runs that its folder has finished."""
    experiment = section.experiment
    full = [run for group in section.groups if group.size == FULL for run in group.runs]
    tag = mode([run.settings["tag"] for run in full] or [None])
    full = [run for run in full if run.settings["tag"] == tag]
    missing = _missing(experiment.planned_runs, [run for run in full if run.has_ended], Namer("method", options))
    words = ["python", "train.py", f"experiment={experiment.name}"]
    if tag:
        words.append(_override("tag", tag))
    folders = [(out_dir / run.place).parent for run in full if (out_dir / run.place).is_dir()]
    folder = mode(folders or [_runs_folder(out_dir)])
    if folder != _USUAL_FOLDER:
        words.append(_override("out_dir", str(folder)))
    holders = [one for one in options.config_dirs if Path(experiment.source).is_relative_to(one)]
    if holders:
        words.append(f"--config-dir={holders[0]}")
    return Remainder(len(missing), len(experiment.planned_runs), shlex.join(words))


def _runs_folder(out_dir: Path) -> Path:
    """A report may be of one packed file or of one run, and neither can hold further runs."""
    return out_dir.resolve().parent if out_dir.is_file() or (out_dir / "run.json").exists() else out_dir


def _missing(planned: list[Settings], ended: list[Run], method: Namer) -> list[Settings]:
    """Methods compare by name, since a paper allows several values of an argument that a method never reads."""
    names = {run: method(run.settings) for run in ended}
    missing = []
    for cell in planned:
        runs, named = ended, cell
        if "loss.name" in cell:
            name = method(cell)
            runs = [run for run in ended if names[run] == name]
            named = {key: value for key, value in cell.items() if not method.owns(key)}
        if all(departures(run.settings, named) for run in runs):
            missing.append(cell)
    return missing


def _override(key: str, text: str) -> str:
    if re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII) and text != "null":
        return f"{key}={text}"
    uninterpolated = text.replace("${", "\\${")
    return f"{key}={quoted(uninterpolated)}"
