"""Builds a run's algorithm, and hands it to the task."""

from dataclasses import replace
from itertools import count

from seqdraw.algorithms import Algorithm, Learner, Training
from seqdraw.config.instantiate import instantiate
from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData
from seqdraw.data.splits import Splits
from seqdraw.errors import UserError
from seqdraw.runs.description import class_names
from seqdraw.streams import derive_seed
from seqdraw.tasks.networks import build_model
from seqdraw.tasks.plugins import build_loss
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task

NO_GRAPH = "an algorithm may choose in Python, which a graph would not run again"


def check(config: Config, task: Task, devices: int) -> None:
    name = f"algorithm={config.algorithm.get('name')}"
    algorithm = instantiate("algorithm", config.algorithm)
    if not isinstance(algorithm, Algorithm):
        raise UserError(f"{name} names no algorithm. Make its class a subclass of seqdraw.algorithms.Algorithm.")
    if not task.takes_algorithms:
        raise UserError(f"{name} trains a classifier, which task={config.task.get('name')} does not. Drop it.")
    if devices > 1:
        raise UserError(f"{name} runs passes of its own, which {devices} devices cannot share. Start one process.")
    if config.trainer.grad_accum_steps > 1 and type(algorithm).before_passes is Algorithm.before_passes:
        raise UserError(f"{name} works on its whole batch, which trainer.grad_accum_steps would cut. Drop that key.")
    if config.trainer.compile:
        raise UserError(f"{name} runs passes of its own, which are not compiled. Drop trainer.compile.")


def attach(config: Config, task: Task, data: ImageData, splits: Splits, runtime: Runtime) -> None:
    """`task` has been set up on `splits`."""
    outputs, numbers = task.count_outputs(splits), count(1)

    def new_learner() -> Learner:
        reseeded = replace(config, seed=derive_seed(config.seed, "learner", next(numbers)))
        model = runtime.place(build_model(reseeded, outputs, splits.train))
        loss = build_loss(config, splits.train.labels, splits.classes, outputs)
        return Learner(model, loss, runtime.autocast, task.progress)

    algorithm = instantiate("algorithm", config.algorithm)
    training = Training(
        split=splits.train,
        true_labels=splits.true_labels.get("train", splits.train.labels),
        class_names=class_names(data, splits.classes),
        epochs=config.trainer.epochs,
        new_learner=new_learner,
        scale=lambda loss: task.gradient_scaler.scale(loss) if task.gradient_scaler else loss,
        has_noise_model=config.noise.is_chosen,
    )
    algorithm.setup(training)
    task.parts["algorithm"], task.uncapturable = algorithm.to(runtime.device), NO_GRAPH
    task.use(algorithm, Learner(task.parts["model"], task.parts["loss"], runtime.autocast, task.progress))
