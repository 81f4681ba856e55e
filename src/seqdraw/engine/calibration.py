"""`model.head_calibrated=true`: scales a head's logits so that its confidence matches its accuracy on new images.

The scale is fitted on training images that copies of the head did not train on, so it needs no validation images.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from seqdraw.config.schema import Config
from seqdraw.data.hold_out import folds_of
from seqdraw.data.images import ImageData
from seqdraw.data.splits import Splits, linked_units
from seqdraw.engine.trainer import Trainer
from seqdraw.metrics.calibration import matching_scale
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task, make_task

_FOLDS = 5
_ENOUGH_IMAGES = 2000  # They give the accuracy to about a point, so later folds need not train.
TrainerBuilder = Callable[[Config, Task, Runtime], Trainer]


def fitted_scale(config: Config, data: ImageData, splits: Splits, runtime: Runtime, build: TrainerBuilder) -> float:
    """`splits` holds the features. Every rank computes the same scale alone."""
    train, units = splits.train, linked_units(data)
    folds = folds_of(train.labels, train.numbers if units is None else units[train.numbers], _FOLDS, config.seed)
    alone = replace(runtime, rank=0, world_size=1, compile=False)
    logits, labels = list[Tensor](), list[Tensor]()
    for fold in np.unique(folds):
        held, rest = (train.take(np.flatnonzero(chosen)) for chosen in (folds == fold, folds != fold))
        if len(rest) >= 2 and sum(map(len, labels)) < _ENOUGH_IMAGES:
            logits.append(_logits_of_test_images(config, Splits(rest, None, held, splits.classes), alone, build))
            labels.append(torch.from_numpy(held.labels))
    return matching_scale(torch.cat(logits), torch.cat(labels)) if logits else 1.0


def _logits_of_test_images(config: Config, splits: Splits, runtime: Runtime, build: TrainerBuilder) -> Tensor:
    with closing(make_task(config).assemble(config, splits, runtime)) as task:
        task.num_samples = len(splits.train) + len(splits.test)  # A penalty then weighs as it does in the run.
        trainer = build(config, task, runtime)
        for epoch in range(1, config.trainer.epochs + 1):
            for batch in task.batches(epoch, 0):
                trainer.train_step(batch)
        with torch.no_grad():
            logits = task.parts["model"].eval()(torch.from_numpy(splits.test.images).to(runtime.device))
    return logits.float().cpu() / config.loss.get("temperature", 1)
