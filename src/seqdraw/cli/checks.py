"""Refuses a config that cannot work, before any data loads."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from seqdraw.engine.assembly import check_class_count
from seqdraw.engine.components import build
from seqdraw.engine.schema import Config
from seqdraw.engine.tracking import MODES
from seqdraw.errors import UserError, check_choice, check_count, check_number
from seqdraw.samplers import ASRSampler
from seqdraw.tasks.runtime import PRECISIONS


def check(config: Config, devices: int = 1) -> None:
    _check_values(config)
    dataset, task = config.dataset, config.task["name"]
    if task not in dataset.tasks:
        other = "loss=ce" if task == "retrieval" else "loss=triplet, or dataset=folder with a folder per class"
        raise UserError(f"loss={config.loss['name']} is for {task}, which {dataset.name} does not serve. Use {other}.")
    with _keys_of("loss"):
        build("loss", config.loss, num_classes=dataset.num_classes or 2)
    with _keys_of("optimizer"):
        build("optimizer", config.optimizer, [torch.zeros(1)])
    if config.loss.get("reduction") == "none":
        raise UserError("loss.reduction=none gives no single loss to train on. Use mean or sum.")
    if task == "classification":
        _check_classification(config, devices)
    else:
        _check_retrieval(config, devices)


def _check_values(config: Config) -> None:
    dataset, trainer, schedule = config.dataset, config.trainer, config.schedule
    check_count("trainer.epochs", trainer.epochs)
    check_count("trainer.batch_size", trainer.batch_size)
    check_count("trainer.eval_every", trainer.eval_every)
    check_count("trainer.workers", trainer.workers or 0, 0)
    check_number("trainer.checkpoint_minutes", trainer.checkpoint_minutes)
    check_choice("trainer.precision", trainer.precision, ["auto", *PRECISIONS])
    check_choice("wandb.mode", config.wandb.mode, MODES)
    check_choice("noise.kind", config.noise.kind, ("superclass", "symmetric"))
    check_number("noise", config.noise.rate, 0, 1)
    check_number("dataset.fraction", dataset.fraction, 0, 1, above=True)
    check_number("dataset.val_fraction", dataset.val_fraction, 0, 0.9)
    check_count("dataset.image_size", dataset.image_size, 8)
    check_count("dataset.max_classes", 4 if dataset.max_classes is None else dataset.max_classes, 4)
    if len(dataset.mean) != 3 or len(dataset.std) != 3 or min(dataset.std) <= 0:
        raise UserError("dataset.mean and dataset.std need three numbers each, and std must be above 0.")
    check_number("optimizer.lr", config.optimizer["lr"], above=True)
    for name in ("momentum", "weight_decay"):
        check_number(f"optimizer.{name}", config.optimizer.get(name, 0))
    check_number("schedule.length", schedule.length, above=True)
    check_number("schedule.warmup", schedule.warmup, 0, schedule.length)
    check_number("schedule.factor", schedule.factor, above=True)
    if not isinstance(weights := config.model.get("weights"), str | None):
        raise UserError(f"model.weights={weights} is not allowed. Use null, a timm tag or a file.")


def _check_classification(config: Config, devices: int) -> None:
    dataset = config.dataset
    if "_target_" in config.sampler:
        raise UserError(
            f"sampler={config.sampler['name']} picks triplets, which loss={config.loss['name']} does not use. "
            "Drop it, or use loss=triplet, margin or contrastive."
        )
    if config.noise.rate and config.noise.kind == "superclass" and not dataset.has_superclasses:
        raise UserError(
            f"{dataset.name} has no superclasses for noise to stay in. "
            f"Use noise=symmetric noise.rate={config.noise.rate:g}."
        )
    if counts := [count for count in (dataset.num_classes, dataset.max_classes) if count]:
        check_class_count(config, min(counts))
    if config.trainer.batch_size < devices:
        raise UserError(f"trainer.batch_size is shared by {devices} devices. Use {devices} or more.")


def _check_retrieval(config: Config, devices: int) -> None:
    options = config.task
    if devices > 1:
        raise UserError(
            f"Retrieval trains on one device, as in its paper, not on {devices}. Start one process per run."
        )
    if "_target_" not in config.sampler:
        raise UserError(f"loss={config.loss['name']} needs a sampler. Use sampler=semihard or sampler=asr_ppo.")
    if config.noise.rate:
        raise UserError(f"Label noise is for classification, and loss={config.loss['name']} is not. Use noise=none.")
    check_count("task.dimensions", options["dimensions"], 2)
    check_count("task.images_per_class", options["images_per_class"], 2)
    check_count("trainer.batch_size", config.trainer.batch_size, 2 * options["images_per_class"])
    if not isinstance(options["recall_ks"], list):
        raise UserError("task.recall_ks is not a list. Write it as task.recall_ks=[1,2,4,8].")
    for k in options["recall_ks"]:
        check_count("task.recall_ks entry", k)
    with _keys_of("sampler"):
        sampler = build("sampler", config.sampler)
    if isinstance(sampler, ASRSampler) and not config.dataset.val_fraction:
        raise UserError(f"sampler={config.sampler['name']} needs validation images. Use dataset.val_fraction=0.15.")


@contextmanager
def _keys_of(group: str) -> Iterator[None]:
    """A class names its argument, `k`; the user typed `loss.k`."""
    try:
        yield
    except (ValueError, TypeError) as error:
        message = str(error)
        if not message.startswith(group):
            message = f"{group}.{message}" if isinstance(error, UserError) else f"{group}: {message}"
        raise UserError(message) from None
