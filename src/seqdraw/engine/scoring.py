"""After which epochs a run is scored."""

import logging
import math

from seqdraw.config.schema import TrainerConfig

log = logging.getLogger(__name__)


def is_scored(trainer: TrainerConfig, epoch: int) -> bool:
    """`curve_points` skips only scores that cannot change the result, and so none that early stopping sees."""
    interval = trainer.eval_every
    if trainer.curve_points and not trainer.patience:
        interval *= math.ceil(trainer.epochs / (trainer.eval_every * trainer.curve_points))
    return epoch % interval == 0 or epoch == trainer.epochs


def is_for_curves_only(trainer: TrainerConfig, epoch: int) -> bool:
    """Under early stopping, any epoch's scores may become the result."""
    return epoch < trainer.epochs and not trainer.patience


def warn_if_too_rare_to_stop(trainer: TrainerConfig) -> None:
    """A typed interval is kept, even one that leaves early stopping too few scores to act on."""
    scores = math.ceil(trainer.epochs / trainer.eval_every)
    if trainer.patience and trainer.eval_every > 1 and scores <= trainer.patience:
        log.warning(
            "With trainer.eval_every=%d only %d of the %d epochs can be chosen, and trainer.patience=%d never stops "
            "the run. Add trainer.eval_every=1.",
            trainer.eval_every,
            scores,
            trainer.epochs,
            trainer.patience,
        )
