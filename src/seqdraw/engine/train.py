"""One run from its config to its result: find it done, resume it, or start it."""

import logging
from contextlib import ExitStack, closing, suppress
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from seqdraw.config.instantiate import instantiate
from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData
from seqdraw.data.splits import Splits
from seqdraw.engine import algorithms, calibration, distributed, features, graph_trial, hardware
from seqdraw.engine.trainer import Trainer
from seqdraw.errors import Diverged
from seqdraw.optimizers import sparing_norms_and_biases
from seqdraw.runs import provenance, records
from seqdraw.runs.locating import Locator, Run
from seqdraw.runs.records import Recorder, Result
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task, make_task

log = logging.getLogger(__name__)


def train(config: Config, locator: Locator) -> tuple[Run, Result]:
    """Raises if the run fails. Nothing is written until the data and the model are in hand."""
    runtime = hardware.choose_runtime(config)
    distributed.join(runtime.device)
    run = locator.run_of(config)  # Reads the data, splits it, draws the noise and finds the folder.
    config = run.config  # A partial copy of the data changes its protocol.
    distributed.refuse_unless_alike(run.folder.path.name)
    records.introduce(run)
    stored = distributed.from_main(lambda: records.stored_result(run))
    if stored:
        log.info("This run is already %s.", stored["status"])
        distributed.from_main(lambda: records.repeat_to_sweep_agent(run, stored))
        return run, stored

    may_capture = graph_trial.passes(run, runtime)  # Before this process takes the GPU.
    hardware.prepare(runtime)
    is_resumed = run.folder.checkpoint.exists() and not config.rerun
    task = build_task(config, run.data, run.splits, runtime, run.checksum, calibrates=not is_resumed)
    trainer = build_trainer(config, task, runtime)
    if may_capture:
        graph_trial.capture_if_possible(trainer)

    recorder = Recorder(run, runtime.is_main)
    with closing(task), ExitStack() as lock:
        result = distributed.from_main(lambda: records.claim(run, lock))
        if result:
            return run, result
        trainer.restore(run.folder.load_checkpoint())
        origin = distributed.from_main(lambda: _begin(trainer, recorder))
        try:
            trainer.fit(recorder)
            recorder.keep_outputs(task)
            return run, recorder.conclude(trainer.outcome("finished"), trainer.history, origin)
        except Diverged as error:
            return run, recorder.conclude(trainer.outcome("diverged", str(error)), trainer.history, origin)
        except Exception as error:
            with suppress(OSError):  # The disk may be full.
                recorder.conclude(
                    trainer.outcome("failed", f"{type(error).__name__}: {error}"), trainer.history, origin
                )
            raise
        finally:
            recorder.tracker.finish({"status": "stopped"})


def build_task(
    config: Config,
    data: ImageData,
    splits: Splits,
    runtime: Runtime,
    checksum: str | None = None,
    calibrates: bool = False,
) -> Task:
    """Returns a task that is ready to train. Without `calibrates`, a calibrated head awaits a checkpoint's scale."""
    images_of = features.store_for(config, data, runtime, checksum).features if config.model["frozen"] else data.images
    splits = splits.with_images(images_of, data)
    task = make_task(config).assemble(config, splits, runtime)
    if calibrates and config.model["head_calibrated"]:
        scale = calibration.fitted_scale(config, data, splits, runtime, build_trainer)
        task.parts["model"].get_buffer("scale").fill_(scale)
    if config.algorithm:
        algorithms.attach(config, task, data, splits, runtime)
    return task


def build_trainer(config: Config, task: Task, runtime: Runtime, total_steps: int | None = None) -> Trainer:
    total_steps = total_steps or config.trainer.epochs * task.steps_per_epoch
    samples = task.num_samples or task.steps_per_epoch * config.trainer.batch_size
    optimizer = build_optimizer(config, task.parts, runtime, samples)
    return Trainer(config, task, optimizer, build_schedule(config, optimizer, total_steps), runtime, total_steps)


def build_optimizer(config: Config, parts: dict[str, nn.Module], runtime: Runtime, num_samples: int = 1) -> Optimizer:
    """A part with a `learning_rate` of its own, like the margin loss, trains at it without decay."""
    # An algorithm may hold further losses.
    inner = [one for one in parts.get("algorithm", nn.Module()).modules() if hasattr(one, "learning_rate")]
    owners = {parameter: part for part in (*parts.values(), *inner) for parameter in part.parameters()}
    groups = []
    for part in dict.fromkeys(owners.values()):
        group: dict[str, Any] = {"params": [one for one in owners if owners[one] is part and one.requires_grad]}
        if hasattr(part, "learning_rate"):
            group |= {"lr": part.learning_rate, "weight_decay": 0.0}
        if group["params"]:
            groups.append(group)
    options = {key: value for key, value in config.optimizer.items() if value is not None}
    if not options.pop("decay_norms_and_biases"):
        groups = sparing_norms_and_biases(groups, parts.values())
    fused = runtime.device.type in ("cpu", "cuda")
    return instantiate("optimizer", options, groups, fused=fused, num_samples=num_samples)


def build_schedule(config: Config, optimizer: Optimizer, total_steps: int) -> LRScheduler:
    # torch's schedulers have three names for the length of the run.
    lengths = dict.fromkeys(("total_steps", "total_iters", "T_max"), total_steps)
    return instantiate("schedule", config.schedule, optimizer, **lengths)


def _begin(trainer: Trainer, recorder: Recorder) -> dict[str, Any]:
    config, runtime = trainer.config, trainer.runtime
    device = hardware.device_name(runtime.device)
    segment = provenance.segment(config, runtime, device, trainer.step, graphed=trainer.graph is not None)
    origin = recorder.begin(trainer.task, trainer.history, trainer.total_steps, segment)
    if config.model["frozen"]:
        features.keep_backbone(config, recorder.folder.path)
    return origin
