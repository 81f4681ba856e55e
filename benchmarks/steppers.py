"""Trainers for the benchmarks of whole steps, built as a run builds them."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from benchmarks.measure import Setup
from seqdraw.config.composer import composer_for
from seqdraw.config.overrides import points, typed_axes
from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData
from seqdraw.engine import graph_trial, hardware
from seqdraw.engine.train import build_task, build_trainer
from seqdraw.engine.trainer import Trainer
from seqdraw.paths import config_dir
from seqdraw.runs.completion import complete
from seqdraw.runs.locating import Locator


def config_for(setup: Setup, *overrides: str) -> Config:
    """CIFAR-100's recipe, on the demo's images if there is no data."""
    with composer_for(config_dir()) as composer:
        (point,) = points(typed_axes([f"trainer.device={setup.device}", *overrides], False))
        config = complete(composer.compose(point).config)
    if setup.data_dir:
        return replace(config, data_dir=str(setup.data_dir))
    return replace(config, dataset=replace(config.dataset, _target_="seqdraw.data.readers.read_demo"))


def trainer_for(config: Config, data: ImageData) -> Trainer:
    runtime, run = hardware.choose_runtime(config), Locator().locate(config, data)
    may_capture = graph_trial.passes(run, runtime)
    hardware.prepare(runtime)
    trainer = build_trainer(config, build_task(config, data, run.splits, runtime), runtime)
    if may_capture:
        graph_trial.capture_if_possible(trainer)
    return trainer


def stepper(trainer: Trainer, steps: int) -> Callable[[], None]:
    task = trainer.task
    batches = (batch for epoch in count(1) for batch in task.batches(epoch, 0))

    def take_steps() -> None:
        for _ in range(steps):
            trainer.train_step(next(batches))
            task.after_step(trainer.step, trainer.total_steps)

    return take_steps
