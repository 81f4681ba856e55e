"""One run from its config to its result: start it, resume it, or find it done."""

import logging
import os
import secrets
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from seqdraw.data.images import ImageData
from seqdraw.engine import assembly, provenance, ranks
from seqdraw.engine.identity import identity, run_name
from seqdraw.engine.loop import Trainer
from seqdraw.engine.run_folder import NOT_METRICS, RunFolder
from seqdraw.engine.schema import Config
from seqdraw.errors import Diverged, UserError

log = logging.getLogger(__name__)
Result = dict[str, Any]


def folder_of(config: Config, data: ImageData) -> RunFolder:
    return RunFolder(Path(config.out_dir).expanduser() / run_name(identity(config, data.fingerprint)))


def run(config: Config, data: ImageData) -> tuple[Path, Result]:
    """Raises if the run fails. Nothing is written until the data and the model are in hand."""
    runtime = assembly.start_runtime(config)
    folder = folder_of(config, data)
    if ranks.largest(ranks.from_main(lambda: folder.path.name) != folder.path.name):
        raise UserError("The ranks were given different settings or data. Start separate runs with one task each.")
    if not config.rerun and (result := ranks.from_main(folder.final_result)):
        log.info("This run is already %s.", result["status"])
        return folder.path, result

    if data.partial:
        log.warning(
            "This copy of %s has %d training and %d test images, not %d and %d, so the run is not the paper's.",
            *(config.dataset.name, len(data.train), len(data.test), *(data.official_sizes or ())),
        )
        config = replace(config, protocol=config.protocol.replace("paper", "reduced"))
    if data.skipped:
        log.warning("Skipping %d broken or missing images.", data.skipped)
    task = assembly.build_task(config, data, runtime)
    trainer = Trainer(config, task, assembly.build_optimization(config, task, runtime), runtime, folder)

    with ExitStack() as stack:
        if result := ranks.from_main(lambda: _claim(folder, config, stack)):
            return folder.path, result
        trainer.restore()
        record = ranks.from_main(lambda: _begin(trainer, data))
        return folder.path, _train(trainer, record)


def _claim(folder: RunFolder, config: Config, stack: ExitStack) -> Result | None:
    """Lock the folder. Returns its result if another process finished it meanwhile."""
    stack.enter_context(folder.locked())
    if config.rerun and folder.path.exists() and not _started_by_this_job(folder):
        log.info("The old run is now in %s", folder.set_aside())
    return folder.final_result()


def _started_by_this_job(folder: RunFolder) -> bool:
    """A requeued job repeats its command line, and must not throw its own work away."""
    if not int(os.environ.get("SLURM_RESTART_COUNT", 0)):
        return False
    record = folder.read("run.json")
    return record is not None and record["slurm_job"] == os.environ.get("SLURM_JOB_ID")


def _begin(trainer: Trainer, data: ImageData) -> dict[str, Any]:
    """Write what is known before the first step, and return the content of `run.json`."""
    config, folder, runtime = trainer.config, trainer.folder, trainer.runtime
    earlier = folder.read("run.json") or {}
    # A stretch that never reached a checkpoint left nothing in the weights.
    stretches = [old for old in earlier.get("provenance", {}).get("stretches", []) if old["first_step"] < trainer.step]
    if trainer.step < trainer.total_steps or not stretches:
        stretches.append(provenance.stretch(runtime, trainer.step))
    sizes = {"train": len(data.train), "test": len(data.test), "skipped": data.skipped, "partial": data.partial}
    latest = {name: stretches[-1][name] for name in ("commit", "versions", "hardware", "precision")}
    record: dict[str, Any] = {
        "id": earlier.get("id") or f"{folder.path.name[-10:]}{secrets.token_hex(3)}",
        "slurm_job": earlier.get("slurm_job", os.environ.get("SLURM_JOB_ID")),
        "protocol": config.protocol,
        "synthetic": config.dataset.synthetic,
        "total_steps": trainer.total_steps,
        "settings": identity(config, data.fingerprint),
        "provenance": latest | {"data": {"fingerprint": data.fingerprint} | sizes, "stretches": stretches},
    }
    folder.path.mkdir(exist_ok=True)
    (folder.path / "result.json").unlink(missing_ok=True)  # That of a failed attempt.
    folder.write("run.json", record)
    folder.write_config(asdict(config))
    folder.write_lines("metrics.jsonl", trainer.history)

    verb = f"Resuming at step {trainer.step} of" if trainer.step else "Starting"
    where = f"{runtime.world_size} x {latest['hardware']}, {runtime.precision}"
    log.info("%s %d steps on %s, in %s", verb, trainer.total_steps, where, folder.path)
    tags = [config.protocol, *(["synthetic"] if config.dataset.synthetic else [])]
    trainer.tracker.start(config.wandb, folder.path, record["id"], asdict(config), tags)
    return record


def _train(trainer: Trainer, record: dict[str, Any]) -> Result:
    try:
        try:
            trainer.fit()
            _draw(trainer)
        except Diverged as error:
            return _conclude(trainer, record, "diverged", str(error))
        return _conclude(trainer, record, "finished")
    except Exception as error:
        with suppress(OSError):  # The disk may be full.
            _conclude(trainer, record, "failed", f"{type(error).__name__}: {error}")
        raise
    finally:
        trainer.tracker.finish({"status": "stopped"})


def _draw(trainer: Trainer) -> None:
    if trainer.runtime.is_main:
        for name, figure in trainer.task.figures().items():
            if trainer.config.dataset.synthetic:
                figure.suptitle("synthetic data", fontsize=9)
            path = trainer.folder.write_figure(name, figure)
            trainer.tracker.log({name: path, "epoch": trainer.config.trainer.epochs})


def _conclude(trainer: Trainer, record: dict[str, Any], status: str, error: str | None = None) -> Result:
    last = trainer.history[-1] if status == "finished" else {}
    result = {
        "status": status,
        "error": error,
        "protocol": record["protocol"],
        "synthetic": record["synthetic"],
        "metrics": {name: value for name, value in last.items() if name not in NOT_METRICS},
        "train_loss": last.get("train_loss"),
        "steps": trainer.step,
        "steps_per_second": trainer.step / trainer.train_seconds if trainer.train_seconds else None,
        "provenance": record["provenance"],
    }
    summary = {name: result[name] for name in ("status", "protocol", "synthetic", "steps_per_second")}
    trainer.tracker.finish(summary | result["metrics"], failed=status != "finished")
    if trainer.runtime.is_main:
        trainer.draw_curves()
        trainer.folder.write("result.json", result)
    return result
