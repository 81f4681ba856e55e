"""seqdraw from a notebook or a program."""

from pathlib import Path
from typing import Any

import hydra

from seqdraw.cli.command_line import CommandLine
from seqdraw.cli.console import start_logging
from seqdraw.cli.job import Job, RunFailed
from seqdraw.inference.stored import StoredRun
from seqdraw.inference.trained import TrainedModel
from seqdraw.report import load_runs

__all__ = ["RunFailed", "TrainedModel", "load", "load_runs", "train"]


def train(*arguments: str) -> Any:
    """Takes `train.py`'s arguments, and returns the run's `result.json` as a dict, plus its "folder".

    A sweep (`-m`) or an experiment of several runs returns a list of those. A bad command raises ValueError,
    and a run that fails `RunFailed`.
    """
    start_logging()
    line = CommandLine(arguments)
    job = Job(replayed=line.replayed, raises_bugs=False)
    while line.is_pending:
        with line.handed_to_hydra():
            hydra.main(str(line.folder), "config", version_base="1.3")(job)()
    results = [result | {"folder": str(folder)} for folder, result in job.results.items()]
    return results[0] if len(results) == 1 and not {"-m", "--multirun"} & set(arguments) else results


def load(run: str | Path, config_dir: str | Path | None = None) -> TrainedModel:
    """A finished run's network on the CPU, in eval mode, with `.classes` and `.preprocess(pil_image)`.

    A classifier also has `.short_lists(images, coverage, label_noise)`, and an embedder
    `.search(images, gallery, top)`.
    `config_dir` is your folder of options, if the run's model is one of them.
    """
    return StoredRun(Path(run), Path(config_dir) if config_dir else None).model()
