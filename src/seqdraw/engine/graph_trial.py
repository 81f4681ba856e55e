"""Decides whether a run's step becomes a CUDA graph.

A capture that fails can leave CUDA unusable in its process, so the first one is tried in a child: `graph_check.py`.
"""

import hashlib
import json
import logging
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import torch

from seqdraw.config.schema import Config, as_tree
from seqdraw.engine import algorithms, hardware
from seqdraw.engine.batch_waits import reads_files
from seqdraw.engine.cuda_graph import CudaGraph, GraphedStep
from seqdraw.engine.trainer import Trainer
from seqdraw.errors import UserError
from seqdraw.files import read_text, write_text, writing
from seqdraw.locks import lock
from seqdraw.runs import provenance
from seqdraw.runs.locating import Run
from seqdraw.runs.name import settings
from seqdraw.tasks.runtime import Runtime

log = logging.getLogger(__name__)
_SECONDS = 600
# The numbers that decide a tensor's shape. Of any other, only whether it is 0 can change the code that runs.
_SHAPES = (
    "k",
    "m",
    "samples",
    "batch_size",
    "image_size",
    "max_classes",
    "width",
    "dimensions",
    "images_per_class",
    "grad_accum_steps",
)
_IRRELEVANT = ("seed", "tag", "noise.", "schedule.", "trainer.eval_every", "trainer.patience", "trainer.monitor")
# Other processes trust a failure only this long, since its cause may have been a full GPU.
_SECONDS_TO_REMEMBER_A_FAILURE = 3600
# Why a trial failed, by its key. This process may hold the GPU by now, so it never tries again.
_failures: dict[str, str] = {}


def passes(run: Run, runtime: Runtime) -> bool:
    """Whether to go on towards a graph. `trainer.graph=true` needs no trial. Off a GPU there is no graph."""
    config = run.config
    if config.trainer.graph == "false" or runtime.device.type != "cuda":
        return False
    obstacle = _obstacle_in_config(run, runtime)
    if obstacle:
        _do_without(config, obstacle)
        return False
    failure = remembered_trial(config, runtime) if config.trainer.graph == "auto" else None
    if failure:
        log.warning("No CUDA graph: %s.", failure)
    return failure is None


def try_ahead(run: Run, runtime: Runtime) -> None:
    """The trial that `passes` will ask for."""
    if run.config.trainer.graph == "auto" and runtime.device.type == "cuda" and not _obstacle_in_config(run, runtime):
        remembered_trial(run.config, runtime)


def capture_if_possible(trainer: Trainer) -> None:
    obstacle = obstacle_in_step(trainer)
    if obstacle:
        _do_without(trainer.config, obstacle)
    else:
        trainer.graph = GraphedStep(trainer.update, trainer.optimizer, CudaGraph(trainer.runtime.device))


def _do_without(config: Config, reason: str) -> None:
    if config.trainer.graph == "true":
        raise UserError(f"trainer.graph=true cannot be met: {reason}. Use trainer.graph=auto.")
    log.info("No CUDA graph: %s.", reason)


def _obstacle_in_config(run: Run, runtime: Runtime) -> str | None:
    """What shows before anything is built, and so spares the trial."""
    if runtime.world_size > 1:
        return "the run has several devices"
    if run.config.algorithm:
        return algorithms.NO_GRAPH
    if reads_files(run):
        return "the images are files, which do not live on the device"
    return None


def obstacle_in_step(trainer: Trainer) -> str | None:
    is_fused = trainer.optimizer.defaults.get("fused")
    return trainer.task.uncapturable or (None if is_fused else "the optimiser has no fused form")


def remembered_trial(config: Config, runtime: Runtime) -> str | None:
    """Why the trial failed, or None."""
    key = _key(config, runtime)
    passed = Path(config.cache_dir).expanduser() / "graph-trials" / key
    failed = passed.with_suffix(".failed")
    if passed.exists() or key in _failures:
        return _failures.get(key)
    with writing(passed, "cache_dir"):
        passed.parent.mkdir(parents=True, exist_ok=True)
        with lock(passed.with_suffix(".lock")):
            failure = None if passed.exists() else _recent_failure(failed)
            if not failure and not passed.exists():
                failure = trial_in_child(config, runtime)
                if failure:
                    write_text(failed, failure, "cache_dir")
                else:
                    passed.touch()
    if failure:
        _failures[key] = failure
    return failure


def _recent_failure(file: Path) -> str | None:
    with suppress(FileNotFoundError):
        if time.time() - file.stat().st_mtime < _SECONDS_TO_REMEMBER_A_FAILURE:
            return f"within the last hour, {read_text(file)}. To try again now, delete {file}"
    return None


def _key(config: Config, runtime: Runtime) -> str:
    """Of the shapes and the code, so that a search over rates or temperatures needs one trial."""
    relevant = {}
    for key, value in settings(config).items():
        name = key.rpartition(".")[2]
        if key.startswith(_IRRELEVANT) or name == "temperature":
            continue
        is_plain_number = isinstance(value, int | float) and name not in _SHAPES and not name.startswith("head_")
        relevant[key] = bool(value) if is_plain_number else value
    kernels = [runtime.precision, runtime.compile, config.loss.get("backend")]
    machine = [hardware.device_name(runtime.device), torch.__version__, *kernels]
    return hashlib.sha256(json.dumps([relevant, machine, provenance.run_digest(config)]).encode()).hexdigest()[:16]


def trial_in_child(config: Config, runtime: Runtime) -> str | None:
    log.info("Trying the step as a CUDA graph, once for this GPU, these shapes and this code.")
    where = {"device": str(runtime.device), "precision": runtime.precision, "compile": runtime.compile}
    request = json.dumps({"config": as_tree(config), **where})
    try:
        done = subprocess.run(
            [sys.executable, "-m", "seqdraw.engine.graph_check"],
            input=request,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
            timeout=_SECONDS,
            start_new_session=True,  # A signal for the run is not the trial's business.
        )
    except subprocess.TimeoutExpired:
        return f"its trial had not ended after {_SECONDS} seconds"
    if done.returncode == 0:
        return None
    output = Path(config.cache_dir).expanduser() / "graph-trials" / f"{_key(config, runtime)}.log"
    with writing(output, "cache_dir"):
        output.parent.mkdir(parents=True, exist_ok=True)
    write_text(output, done.stderr + done.stdout, "cache_dir")
    said = done.stdout.strip().splitlines() or [f"exit status {done.returncode}"]
    return f"its trial failed ({said[-1]}); see {output}"
