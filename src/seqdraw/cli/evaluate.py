"""`scripts/evaluate.py` and `seqdraw-evaluate`: score a finished run again, and export its weights."""

import argparse
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from seqdraw.cli.console import command, format_metrics, log
from seqdraw.engine import hardware
from seqdraw.engine.totals import finite
from seqdraw.engine.train import build_task
from seqdraw.errors import UserError
from seqdraw.files import DiskError, check_writable, write_json
from seqdraw.inference.export import export
from seqdraw.inference.stored import StoredRun
from seqdraw.runs.description import class_names
from seqdraw.runs.reading import read_data
from seqdraw.tasks.runtime import PRECISIONS


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Score a finished run again, and export its weights.")
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument(
        "--export",
        type=Path,
        nargs="?",
        const=True,
        metavar="FILE",
        help="write a .safetensors or .onnx file (default: RUN/model.safetensors)",
    )
    parser.add_argument("--no-score", action="store_true", help="only export, which needs no data")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the scores to this file too")
    parser.add_argument("--data-dir", help="where the data is now (default: where it was)")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto", choices=["auto", *PRECISIONS])
    parser.add_argument("--config-dir", type=Path, help="your own options, if the run used any")
    with command():
        _evaluate(parser.parse_args(argv))


def _evaluate(arguments: argparse.Namespace) -> None:
    run = StoredRun(arguments.run, arguments.config_dir, arguments.data_dir)
    if arguments.json:
        check_writable(arguments.json, "--json")
    # A run that lacks what short lists need gains it as it is scored, and the export then carries that.
    is_lacking = not arguments.no_score and isinstance(run.validation(), str)
    _export(run, arguments.export)
    if not arguments.no_score:
        _score(run, arguments)
    if is_lacking and not isinstance(run.validation(), str):
        _export(run, arguments.export)


def _export(run: StoredRun, wanted: Path | bool | None) -> None:
    if wanted:
        path = wanted.expanduser() if isinstance(wanted, Path) else run.folder.path / "model.safetensors"
        export(run, path)
        log.info("Wrote %s", path)


def _score(run: StoredRun, arguments: argparse.Namespace) -> None:
    config = run.config("dataset", "model", "loss", "sampler", "task", "augment", "noise", "metrics")
    config = replace(config, trainer=replace(config.trainer, device=arguments.device, precision=arguments.precision))
    found = run.split()
    if found is None:
        read_data(config)  # Its own error says more, if the data is not there at all.
        raise UserError(
            f"The images in {config.data_dir} are not those that the run used: one is changed or gone, or the run "
            "did not record them and one was added. Give --data-dir a copy as it was, or label new images with "
            "scripts/predict.py."
        )
    data, splits = found
    runtime = hardware.choose_runtime(config)
    hardware.prepare(runtime)
    with closing(build_task(config, data, splits, runtime)) as task:
        for name, part in task.parts.items():
            part.load_state_dict(run.checkpoint[name])
        metrics = finite(task.evaluate())
        if task.outputs:
            _add_missing_files(run, task.files(class_names(data, task.outputs[0])))
    label = " (synthetic data)" if run.result["synthetic"] else ""
    recorded = format_metrics(run.result["metrics"])
    log.info("now%s:      %s\nrecorded%s: %s", label, format_metrics(metrics), label, recorded)
    if arguments.json:
        write_json(arguments.json, metrics, "--json")


def _add_missing_files(run: StoredRun, files: dict[str, bytes]) -> None:
    """Writes those of the task's files that the run's folder lacks."""
    for name, content in files.items():
        if not (run.folder.path / name).exists():
            try:
                run.folder.write_bytes(name, content)
                log.info("Added %s", run.folder.path / name)
            except DiskError:
                log.warning("Cannot add %s to the run's folder, which is full or read-only.", name)
