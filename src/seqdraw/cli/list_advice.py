"""What `predict.py --coverage` says about its lists: how far they can be trusted, and why they are long."""

from collections import Counter
from contextlib import suppress

from seqdraw.cli.console import log
from seqdraw.data.phrases import percent
from seqdraw.errors import UserError
from seqdraw.inference.stored import StoredRun
from seqdraw.inference.trained import TrainedModel

# Lists are long if they have more than this share of the classes, or than this many.
_LONG_SHARE, _LONG_SIZE = 0.25, 10
_CHECK = "scripts/check_labels.py lists the suspects"


def warn_of_a_weak_promise(run: StoredRun, share: float) -> None:
    config = run.config()
    if share:
        log.warning(
            "The lists are corrected for %s of random labels, so their coverage is an estimate and no promise.",
            percent(share),
        )
    elif config.noise.rate and config.noise.validation:
        log.warning("This run's validation labels are noisy, so the promise is about noisy labels.")
    if config.trainer.patience:
        log.warning("This run was stopped on the images that size the lists, so they may cover a little less.")


def report_sizes(sizes: Counter[int], model: TrainedModel, coverage: float, share: float) -> None:
    mean, classes = sum(size * count for size, count in sizes.items()) / sizes.total(), len(model.classes or [])
    log.info("The mean size of a list is %.1f of the %d classes.", mean, classes)
    if mean > max(min(_LONG_SHARE * classes, _LONG_SIZE), 1.5):
        log.warning("The lists are long. %s", _why_long(model, coverage, share))


def _why_long(model: TrainedModel, coverage: float, share: float) -> str:
    unsure = "Ask for less coverage, or train a better model"
    with suppress(UserError):
        estimate = model.noise_share("auto")
        if share or estimate < (1 - coverage) / 2:
            return f"The model is unsure of these images, or wrong labels are near misses. {unsure}: {_CHECK}."
        return (
            f"About {percent(estimate)} of the validation labels look wrong at random, and the lists grow to hold "
            f"those too. Add --label-noise auto, or mend the labels: {_CHECK}."
        )
    return (
        f"Some validation labels may be wrong, and the lists grow to hold those too. Mend them ({_CHECK}), or give "
        f"--label-noise the share that is wrong at random. Otherwise the model is unsure. {unsure}."
    )
