"""`scripts/evaluate.py` and `seqdraw-evaluate`: score a finished run again, and export its weights."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from seqdraw.cli.composer import as_config, config_dir
from seqdraw.cli.console import command, format_metrics, log
from seqdraw.engine import assembly
from seqdraw.engine.run_folder import RunFolder
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError
from seqdraw.files import atomic_write, read_text, write_json
from seqdraw.models.weights import is_weights_file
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
    folder = RunFolder(arguments.run)
    result, checkpoint = folder.read("result.json"), folder.load_checkpoint()
    if result is None or result["status"] != "finished" or checkpoint is None:
        raise UserError(f"{folder.path} is not a finished run with its checkpoint.pt. Name one run's folder.")
    if arguments.export:
        path = folder.path / "model.safetensors" if arguments.export is True else arguments.export
        path.parent.mkdir(parents=True, exist_ok=True)
        weights = {name: tensor.contiguous() for name, tensor in checkpoint["model"].items()}
        with atomic_write(path) as file:
            file.write(safetensors.torch.save(weights, {"format": "pt", "run": folder.path.resolve().name}))
        log.info("Wrote %s", path)
    if arguments.no_score:
        return

    config = _stored_config(folder, arguments)
    data = assembly.read_data(config)
    if data.fingerprint != result["provenance"]["data"]["fingerprint"]:
        log.warning("This is not the data that the run used, so the scores may differ.")
    task = assembly.build_task(config, data, assembly.start_runtime(config))
    task.parts["model"].load_state_dict(checkpoint["model"])
    metrics = task.evaluate()
    label = " (synthetic data)" if result["synthetic"] else ""
    log.info("now%s:      %s\nrecorded%s: %s", label, format_metrics(metrics), label, format_metrics(result["metrics"]))
    if arguments.json:
        write_json(arguments.json, metrics)


def _stored_config(folder: RunFolder, arguments: argparse.Namespace) -> Config:
    """The run's config for this machine. It may name only classes that the configs at hand name."""
    path = folder.path / "config.yaml"
    try:
        stored = yaml.safe_load(read_text(path))
        # Plain values: a stored file gets no say over paths to write to, and no interpolation.
        stored = json.loads(json.dumps(stored | {"tag": None}).replace("${", "\\\\${"))
        stored["cache_dir"] = OmegaConf.load(config_dir() / "config.yaml").cache_dir
        config = as_config(OmegaConf.merge(OmegaConf.structured(Config), stored))  # type: ignore[arg-type]
    except (yaml.YAMLError, OmegaConfBaseException, TypeError) as error:
        raise UserError(f"{path} is damaged ({str(error).splitlines()[0]}). Restore it.") from None
    folders = [config_dir(), *([arguments.config_dir] if arguments.config_dir else [])]
    for group in ("dataset", "model", "loss", "sampler"):
        options = [read_text(file) for folder in folders for file in (folder / group).glob("*.yaml")]
        known = {
            line.split()[1] for text in options for line in text.splitlines() if line.strip().startswith("_target_:")
        }
        if (target := stored[group].get("_target_")) and target not in known:
            raise UserError(f"{path} names {target}, which is no {group} option. If it is yours, pass --config-dir.")

    # The checkpoint has the weights, so nothing is downloaded; only their stem must be kept.
    if (weights := config.model.get("weights")) and not is_weights_file(weights) and config.model.get("stem") == "auto":
        config.model["stem"] = "imagenet"
    config.model |= {"weights": None} if weights else {}
    trainer = replace(
        config.trainer, device=arguments.device, precision=arguments.precision, compile=False, workers=None
    )
    return replace(config, data_dir=arguments.data_dir or config.data_dir, trainer=trainer)
