"""`scripts/evaluate.py` and `seqdraw-evaluate`: score a finished run again, and export its weights."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import safetensors.torch

from seqdraw.cli.console import command, format_metrics, log
from seqdraw.engine import assembly
from seqdraw.engine.stored import StoredRun
from seqdraw.files import atomic_write, write_json, writing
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
        help="write safetensors (default: RUN/model.safetensors)",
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
    if arguments.export:
        _export(run, run.folder.path / "model.safetensors" if arguments.export is True else arguments.export)
    if arguments.no_score:
        return
    config = run.config("dataset", "model", "loss", "sampler", "task", "augment")
    config = replace(config, trainer=replace(config.trainer, device=arguments.device, precision=arguments.precision))
    task = assembly.build_task(config, run.data(), assembly.start_runtime(config))
    for name, part in task.parts.items():
        part.load_state_dict(run.checkpoint[name])
    label = " (synthetic data)" if run.result["synthetic"] else ""
    metrics, recorded = task.evaluate(), run.result["metrics"]
    log.info("now%s:      %s\nrecorded%s: %s", label, format_metrics(metrics), label, format_metrics(recorded))
    if arguments.json:
        write_json(arguments.json, metrics, "--json")


def _export(run: StoredRun, path: Path) -> None:
    """The weights, with `model.json` as their metadata if the run has one."""
    description = run.folder.read("model.json")
    weights = run.model().network.state_dict() if run.is_frozen else run.weights
    metadata = {"format": "pt", "run": run.folder.path.resolve().name}
    metadata |= {"seqdraw": json.dumps(description)} if description else {}
    with writing(path, "--export"):
        path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path, "--export") as file:
        file.write(safetensors.torch.save({name: tensor.contiguous() for name, tensor in weights.items()}, metadata))
    log.info("Wrote %s", path)
