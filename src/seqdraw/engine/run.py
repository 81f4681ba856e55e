"""One run from its config to its result: start it, resume it, or find it done."""

import logging
import os
import secrets
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from seqdraw.engine import assembly, features, provenance, ranks
from seqdraw.engine.description import describe_model
from seqdraw.engine.graph_trial import graph_for
from seqdraw.engine.identity import run_name
from seqdraw.engine.locating import Located
from seqdraw.engine.loop import Trainer
from seqdraw.engine.objective import objective_of_result
from seqdraw.engine.run_folder import NOT_METRICS, RunFolder
from seqdraw.engine.schema import Config, as_tree
from seqdraw.engine.tracking import Tracker
from seqdraw.errors import Diverged, UserError
from seqdraw.files import FORMAT, writing
from seqdraw.settings import IMPLIED_BY_OLDER_RUNS

log = logging.getLogger(__name__)
Result = dict[str, Any]


def run(config: Config, located: Located) -> Result:
    """Raises if the run fails. Nothing is written until the data and the model are in hand."""
    runtime = assembly.start_runtime(config)
    folder, data = located.folder, located.data
    if ranks.largest(ranks.from_main(lambda: folder.path.name) != folder.path.name):
        raise UserError("The ranks were given different settings or data. Start separate runs with one task each.")
    log.info("%s", data.summary())
    if not config.rerun and (result := ranks.from_main(folder.final_result)):
        log.info("This run is already %s.", result["status"])
        if "WANDB_SWEEP_ID" in os.environ and runtime.is_main:  # The agent's trial still needs its score.
            tracker = Tracker()
            tracker.start(config.wandb, folder.path, secrets.token_hex(8), as_tree(config), [result["protocol"]])
            _finish(tracker, config, result)
        return result

    if data.partial:
        log.warning("This copy of %s is not the official one, so the run is not the paper's.", config.dataset.name)
        config = replace(config, protocol=config.protocol.replace("paper", "reduced"))
    if data.skipped:
        log.warning("Skipping %d broken or missing images.", data.skipped)
    _mention_older_run(located)
    task = assembly.build_task(config, data, runtime)
    optimization = assembly.build_optimization(config, task, runtime)
    graph = graph_for(config, task, optimization, runtime)
    trainer = Trainer(config, task, optimization, runtime, folder, graph)

    with ExitStack() as stack:
        if result := ranks.from_main(lambda: _claim(folder, config, stack)):
            return result
        trainer.restore()
        return _train(trainer, ranks.from_main(lambda: _begin(trainer, located, graphed=graph is not None)))


def _mention_older_run(located: Located) -> None:
    """A default that has changed must not make an unfinished run look lost."""
    for key in located.settings.keys() & IMPLIED_BY_OLDER_RUNS.keys() if not located.folder.path.exists() else ():
        others = {name: value for name, value in located.settings.items() if name != key}
        older = located.folder.path.with_name(run_name(others))
        if (older / "checkpoint.pt").exists() and not (older / "result.json").exists():
            log.info("This is a new run. To resume %s, add %s=%s.", older, key, IMPLIED_BY_OLDER_RUNS[key])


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
    record = folder.read_if_whole("run.json")
    return record is not None and record["slurm_job"] == os.environ.get("SLURM_JOB_ID")


def _begin(trainer: Trainer, located: Located, graphed: bool) -> dict[str, Any]:
    """Write what is known before the first step, and return the content of `run.json`."""
    config, folder, runtime, data = trainer.config, trainer.folder, trainer.runtime, located.data
    earlier = folder.read_if_whole("run.json") or {}
    if trainer.step and not earlier:
        log.warning("run.json is damaged or missing. The training is kept, but not where its first steps ran.")
    # A segment that never reached a checkpoint left nothing in the weights.
    segments = [old for old in earlier.get("provenance", {}).get("stretches", []) if old["first_step"] < trainer.step]
    if trainer.step < trainer.total_steps or not segments:
        segments.append(provenance.segment(config, runtime, trainer.step, graphed))
    read = {"fingerprint": data.fingerprint, "checksum": located.checksum, "train": len(data.train)}
    read |= {"test": len(data.test), "skipped": data.skipped, "partial": data.partial}
    latest = {name: segments[-1][name] for name in ("commit", "versions", "hardware", "precision")}
    record: dict[str, Any] = {
        "id": earlier.get("id") or f"{folder.path.name[-10:]}{secrets.token_hex(3)}",
        "slurm_job": earlier.get("slurm_job", os.environ.get("SLURM_JOB_ID")),
        "protocol": config.protocol,
        "synthetic": config.dataset.synthetic,
        "total_steps": trainer.total_steps,
        "settings": located.settings,
        "provenance": latest | {"data": read, "stretches": segments},
    }
    with writing(folder.path):
        folder.path.mkdir(exist_ok=True)
        (folder.path / "result.json").unlink(missing_ok=True)  # That of a failed attempt.
    folder.write("run.json", record)
    folder.write_config(as_tree(config))
    folder.write_lines("metrics.jsonl", trainer.history)
    if trainer.task.outputs:
        folder.write("model.json", describe_model(config, data, *trainer.task.outputs))
    if config.model["frozen"]:
        features.keep_backbone(config, partial(assembly.build_model, config, 0), folder.path)

    verb = f"Resuming at step {trainer.step} of" if trainer.step else "Starting"
    where = f"{runtime.world_size} x {latest['hardware']}, {runtime.precision}" + ", as a CUDA graph" * graphed
    log.info("%s %d steps on %s, in %s", verb, trainer.total_steps, where, folder.path)
    tags = [config.protocol, *(["synthetic"] if config.dataset.synthetic else [])]
    trainer.tracker.start(config.wandb, folder.path, record["id"], as_tree(config), tags)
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
    if trainer.runtime.is_main and trainer.config.trainer.plots:
        for name, figure in trainer.task.figures().items():
            if trainer.config.dataset.synthetic:
                figure.suptitle("synthetic data", fontsize=9)
            path = trainer.folder.write_figure(name, figure)
            trainer.tracker.log({name: path, "epoch": trainer.config.trainer.epochs})


def _conclude(trainer: Trainer, record: dict[str, Any], status: str, error: str | None = None) -> Result:
    last = trainer.final_record if status == "finished" else {}
    result = {
        "format": FORMAT,
        "status": status,
        "error": error,
        "protocol": record["protocol"],
        "synthetic": record["synthetic"],
        "metrics": {name: value for name, value in last.items() if name not in NOT_METRICS},
        "train_loss": last.get("train_loss"),
        "epoch": last.get("epoch"),
        "steps": trainer.step,
        "steps_per_second": trainer.step / trainer.train_seconds if trainer.train_seconds else None,
        "provenance": record["provenance"],
    }
    # The result comes first: W&B may take its time, or never answer.
    if trainer.runtime.is_main:
        trainer.draw_curves()
        trainer.folder.write("result.json", result)
    _finish(trainer.tracker, trainer.config, result)
    return result


def _finish(tracker: Tracker, config: Config, result: Result) -> None:
    summary = {name: result[name] for name in ("status", "protocol", "synthetic", "steps_per_second")}
    with suppress(UserError):  # A wrong name is why the run failed.
        summary["objective"] = objective_of_result(config.objective, result)
    tracker.finish(summary | result["metrics"], failed=result["status"] != "finished")
