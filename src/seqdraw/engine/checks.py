"""Refuses a config that cannot work, before any data loads."""

import torch
from torch import nn

from seqdraw.engine import assembly
from seqdraw.engine.components import build
from seqdraw.engine.schema import Config
from seqdraw.engine.tracking import MODES
from seqdraw.errors import UserError, check_choice, check_count, check_number
from seqdraw.tasks.runtime import PRECISIONS, Runtime


def check(config: Config, devices: int = 1) -> None:
    """Builds each part that is cheap to build, and matches the keys of the others to their arguments."""
    _check_values(config)
    dataset, task = config.dataset, config.task["name"]
    if dataset.tasks is not None and task not in dataset.tasks:
        raise UserError(
            f"loss={config.loss['name']} is for {task}, which {dataset.name} does not serve. "
            f"Use a loss for {' or '.join(dataset.tasks)}, or another data set."
        )
    assembly.reader(config)
    assembly.network(config, 2)
    if config.model["frozen"]:
        _check_frozen(config)
    elif config.model["head_width"]:
        raise UserError("model.head_width is for a head on frozen features. Add model.frozen=true.")
    try:
        build(group := "loss", config.loss, num_classes=dataset.num_classes or 2)
        group = "optimizer or schedule"
        assembly.optimization_of(config, {"model": nn.Linear(1, 1)}, 100, Runtime(torch.device("cpu"))).advance()
        group = "augment"
        given = assembly.ingredients(config, devices)
        if given.batch_transform:
            given.batch_transform(num_classes=2)
        group = "task or sampler"
        assembly.task_builder(config).check(given)
    except (ValueError, TypeError) as error:
        raise error if isinstance(error, UserError) else UserError(f"{group}: {error}") from None
    if config.loss.get("reduction") == "none":
        raise UserError("loss.reduction=none gives no single loss to train on. Use mean or sum.")


def _check_values(config: Config) -> None:
    dataset, trainer = config.dataset, config.trainer
    check_count("trainer.epochs", trainer.epochs, maximum=100_000)
    check_count("trainer.batch_size", trainer.batch_size, maximum=65_536)
    check_count("trainer.eval_every", trainer.eval_every)
    check_count("trainer.workers", trainer.workers or 0, 0, 256)
    check_number("trainer.checkpoint_minutes", trainer.checkpoint_minutes)
    check_choice("trainer.precision", trainer.precision, ["auto", *PRECISIONS])
    check_choice("trainer.graph", trainer.graph, ("auto", "true", "false"))
    check_choice("wandb.mode", config.wandb.mode, MODES)
    check_choice("noise.kind", config.noise.kind, ("superclass", "symmetric"))
    check_number("noise", config.noise.rate, 0, 1)
    check_number("dataset.fraction", dataset.fraction, 0, 1, above=True)
    check_number("dataset.val_fraction", dataset.val_fraction, 0, 0.9)
    check_count("dataset.image_size", dataset.image_size, 8, 2048)
    check_count("dataset.max_classes", 4 if dataset.max_classes is None else dataset.max_classes, 4)
    check_count("model.head_width", config.model["head_width"], 0, 65_536)
    if len(dataset.mean) != 3 or len(dataset.std) != 3 or min(dataset.std) <= 0:
        raise UserError("dataset.mean and dataset.std need three numbers each, and std must be above 0.")
    for name in ("lr", "momentum", "weight_decay"):
        if (value := config.optimizer.get(name)) is not None:
            check_number(f"optimizer.{name}", value, above=name == "lr")
    if trainer.patience is not None:
        check_count("trainer.patience", trainer.patience)
    for key, needs in (
        ("trainer.patience", trainer.patience),
        ("objective", (config.objective or "").startswith("val_")),
    ):
        if needs and not dataset.val_fraction:
            raise UserError(f"{key} needs validation images. Use dataset.val_fraction=0.1.")


def _check_frozen(config: Config) -> None:
    if config.model["frozen"] is not True:
        raise UserError(f"model.frozen={config.model['frozen']} is not allowed. Use true or false.")
    if not config.model.get("weights"):
        raise UserError(f"model.frozen=true needs weights, and {config.model['name']} has none. Set model.weights.")
    if config.augment.image or config.augment.batch:
        raise UserError(
            f"model.frozen=true embeds each image once, so augment={config.augment.name} cannot act. Drop it."
        )
