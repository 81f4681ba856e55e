"""What is left of a run, counted without building its model."""

from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData
from seqdraw.data.splits import Splits
from seqdraw.engine import scoring
from seqdraw.engine.checks import count_steps
from seqdraw.runs.timings import Work
from seqdraw.tasks.task import make_task


def count_work(config: Config, data: ImageData, splits: Splits, steps_done: int = 0) -> Work:
    trainer, total = config.trainer, count_steps(config, data, splits)
    task = make_task(config)
    first = steps_done * trainer.epochs // total + 1 if steps_done else int(not task.evaluates_untrained)
    epochs = [epoch for epoch in range(first, trainer.epochs + 1) if scoring.is_scored(trainer, epoch)]
    for_curves = sum(scoring.is_for_curves_only(trainer, epoch) for epoch in epochs)

    images = task.count_between_steps(splits, total) - task.count_between_steps(splits, steps_done)
    images += (len(epochs) - for_curves) * task.count_scored(splits)
    task.may_estimate = True
    images += for_curves * task.count_scored(splits)
    return Work(total - steps_done, images)
