"""Writes what a run's folder says about it, and mirrors that to W&B."""

import logging
import os
import secrets
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from seqdraw.config.directions import lower_is_better
from seqdraw.config.schema import Config, as_tree
from seqdraw.data import summary
from seqdraw.data.phrases import some
from seqdraw.errors import UserError
from seqdraw.files import FORMAT, writing
from seqdraw.runs import reuse
from seqdraw.runs.description import class_names, describe_model
from seqdraw.runs.folder import RunFolder
from seqdraw.runs.locating import Run
from seqdraw.runs.name import reads_own_images
from seqdraw.runs.objective import objective_of
from seqdraw.runs.recorded_images import IMAGES_FILE, describe_images
from seqdraw.runs.tracking import Tracker
from seqdraw.tasks import class_files
from seqdraw.tasks.task import Task

log = logging.getLogger(__name__)
Result = dict[str, Any]
_SECONDS_BETWEEN_CURVES = 120


def introduce(run: Run) -> None:
    log.info("%s", summary.describe(run.data, run.splits))
    for line in (*summary.oddities(run.data, run.splits), *run.warnings):
        log.warning("%s", line)
    if run.data.skipped:
        log.warning("Skipping %d broken or missing images.", run.data.skipped)


def stored_result(run: Run) -> Result | None:
    """Returns the stored result of an ended run, or None if it must train."""
    if run.config.rerun:
        return None
    reuse.refuse_edited_code(run.config, run.folder)
    result = run.folder.final_result()
    if result:
        reuse.refuse_other_scores(run.config, run.folder, result)
        if not run.config.dry_run:
            _follow_renamed_classes(run)
    return result


def _follow_renamed_classes(run: Run) -> None:
    """Names are no part of the training, so the same run goes on under the new ones."""
    model = run.folder.read_if_whole("model.json")
    if not model or not model["classes"]:
        return
    names = class_names(run.data, model["outputs"])
    changed = [f"{old} is now {new}" for old, new in zip(model["classes"], names, strict=True) if old != new]
    if changed and run.data.class_names:
        table = run.folder.path / class_files.PER_CLASS
        if table.exists():
            run.folder.write_bytes(table.name, class_files.renamed(table.read_bytes(), names))
        run.folder.write("model.json", model | {"classes": names})
        log.info("Renamed in %s: %s.", run.folder.path, some(changed))


def repeat_to_sweep_agent(run: Run, result: Result) -> None:
    """A W&B agent's trial needs its score, though the run had ended before."""
    if "WANDB_SWEEP_ID" in os.environ:
        tracker = Tracker()
        tracker.start(
            run.config.wandb, run.folder.path, secrets.token_hex(8), as_tree(run.config), [result["protocol"]]
        )
        _finish_tracking(tracker, run.config, result)


def claim(run: Run, stack: ExitStack) -> Result | None:
    """Locks the folder until `stack` closes. Returns its result if another process finished it meanwhile."""
    stack.enter_context(run.folder.locked())
    if run.config.rerun and run.folder.path.exists() and not _started_by_this_job(run.folder):
        log.info("The old run is now in %s", run.folder.set_aside())
    return run.folder.final_result()


def _started_by_this_job(folder: RunFolder) -> bool:
    """A requeued job repeats its command line, and must not throw its own work away."""
    if not int(os.environ.get("SLURM_RESTART_COUNT", 0)):
        return False
    record = folder.read_if_whole("run.json")
    return record is not None and record["slurm_job"] == os.environ.get("SLURM_JOB_ID")


class Recorder:
    """Every rank has one, and only the main rank's writes."""

    def __init__(self, run: Run, is_main: bool = True) -> None:
        self.run, self.config, self.folder, self.is_main = run, run.config, run.folder, is_main
        self.tracker = Tracker()
        self._drawn_at = time.monotonic()

    def begin(
        self, task: Task, history: list[dict[str, Any]], total_steps: int, segment: dict[str, Any]
    ) -> dict[str, Any]:
        """Writes what is known before the first step, and returns the provenance."""
        config, folder, step = self.config, self.folder, segment["first_step"]
        earlier = folder.read_if_whole("run.json") or {}
        if step and not earlier:
            log.warning("run.json is damaged or missing. The training is kept, but not where its first steps ran.")
        # A segment that never reached a checkpoint left nothing in the weights.
        segments = [old for old in earlier.get("provenance", {}).get("stretches", []) if old["first_step"] < step]
        if step < total_steps or not segments:
            segments.append(segment)
        provenance = {name: segments[-1][name] for name in ("commit", "versions", "hardware", "precision")}
        provenance |= {"data": self._data_record(), "stretches": segments}
        record: dict[str, Any] = {
            "id": earlier.get("id") or f"{folder.path.name[-10:]}{secrets.token_hex(3)}",
            "slurm_job": earlier.get("slurm_job", os.environ.get("SLURM_JOB_ID")),
            "protocol": config.protocol,
            "synthetic": config.dataset.synthetic,
            "total_steps": total_steps,
            "settings": self.run.identity.settings,
            "defaults": self.run.identity.defaults,
            "provenance": provenance,
        }
        with writing(folder.path):
            folder.path.mkdir(exist_ok=True)
            (folder.path / "result.json").unlink(missing_ok=True)  # That of a failed attempt.
        folder.write_config(as_tree(config))
        if reads_own_images(config):
            places = Path(config.data_dir).expanduser(), Path(config.cache_dir).expanduser()
            folder.write_bytes(IMAGES_FILE, describe_images(self.run.data, self.run.splits, *places))
        folder.write(reuse.SOURCES_FILE, reuse.describe_sources(config))
        folder.write("run.json", record)  # After those, so that a kill cannot leave it without them.
        folder.write_lines("metrics.jsonl", history)
        if task.outputs:
            folder.write("model.json", describe_model(config, self.run.data, *task.outputs))

        verb = f"Resuming at step {step} of" if step else "Starting"
        where = f"{segment['devices']} x {segment['hardware']}, {segment['precision']}"
        log.info(
            "%s %d steps on %s%s, in %s",
            verb,
            total_steps,
            where,
            ", as a CUDA graph" if segment["graph"] else "",
            folder.path,
        )
        tags = [config.protocol, "synthetic"] if config.dataset.synthetic else [config.protocol]
        self.tracker.start(config.wandb, folder.path, record["id"], as_tree(config), tags)
        return provenance

    def _data_record(self) -> dict[str, Any]:
        data, splits = self.run.data, self.run.splits
        record: dict[str, Any] = {"fingerprint": data.fingerprint} | self.run.identity.data
        if "train" in splits.true_labels:
            record["labels_changed"] = 100 * float((splits.train.labels != splits.true_labels["train"]).mean())
        return record | {"skipped": data.skipped, "partial": data.partial}

    def end_epoch(self, history: list[dict[str, Any]], only_tracked: dict[str, float] | None = None) -> None:
        if self.is_main:
            self.folder.write_lines("metrics.jsonl", history)
            self.tracker.log(history[-1] | (only_tracked or {}))
            if time.monotonic() - self._drawn_at > _SECONDS_BETWEEN_CURVES:
                self._draw_curves(history)

    def keep_outputs(self, task: Task) -> None:
        """The finished task's files and plots."""
        files = task.files(class_names(self.run.data, task.outputs[0]) if task.outputs else [])
        if not self.is_main:
            return
        for name, content in files.items():
            self.folder.write_bytes(name, content)
        figures = task.figures() if self.config.trainer.plots else {}
        for name, figure in figures.items():
            if self.config.dataset.synthetic:
                figure.suptitle("synthetic data", fontsize=9)
            self.tracker.log({name: self.folder.write_figure(name, figure), "epoch": self.config.trainer.epochs})

    def conclude(self, outcome: dict[str, Any], history: list[dict[str, Any]], provenance: dict[str, Any]) -> Result:
        config = self.config
        result = {"format": FORMAT, "protocol": config.protocol, "synthetic": config.dataset.synthetic} | outcome
        result["lower_is_better"] = [name for name in outcome["metrics"] if lower_is_better(name, config.metrics)]
        result["provenance"] = provenance
        # The result comes first: W&B may take its time, or never answer.
        if self.is_main:
            self._draw_curves(history)
            self.folder.write("result.json", result)
        _finish_tracking(self.tracker, config, result)
        return result

    def _draw_curves(self, history: list[dict[str, Any]]) -> None:
        if self.config.trainer.plots:
            from seqdraw.runs.curves import learning_curves  # matplotlib is slow to import.

            title = self.folder.path.name + (" (synthetic data)" if self.config.dataset.synthetic else "")
            self.folder.write_figure("curves", learning_curves(history, title))
        self._drawn_at = time.monotonic()


def _finish_tracking(tracker: Tracker, config: Config, result: Result) -> None:
    facts = {name: result[name] for name in ("status", "protocol", "synthetic", "steps_per_second")}
    with suppress(UserError):  # A wrong name is why the run failed.
        facts["objective"] = objective_of(config, result)
    tracker.finish(facts | result["metrics"], failed=result["status"] != "finished")
