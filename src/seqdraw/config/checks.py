"""Refuses values that cannot work, without building anything."""

from seqdraw.config.schema import Config
from seqdraw.errors import UserError, check_choice, check_count, check_number

HEAD_KEYS = {
    "head_width": 0,
    "head_depth": 1,
    "head_components": 0,
    "head_unit_length": False,
    "head_calibrated": False,
}


def check_values(config: Config) -> None:
    _check_trainer(config)
    _check_data(config)
    _check_head(config)
    check_choice("wandb.mode", config.wandb.mode, ("auto", "online", "offline", "disabled"))
    for name in ("lr", "momentum", "weight_decay"):
        if config.optimizer.get(name) is not None:
            check_number(f"optimizer.{name}", config.optimizer[name], above=name == "lr")
    if not isinstance(config.optimizer["decay_norms_and_biases"], bool):
        raise UserError("optimizer.decay_norms_and_biases is true or false. Use one of those.")
    if config.loss.get("reduction") == "none":
        raise UserError("loss.reduction=none gives no single loss to train on. Use mean or sum.")
    if not may_validate(config):
        refuse_what_needs_validation(config)


def may_validate(config: Config) -> bool:
    """Whether a user's own data has validation images shows only once it is read."""
    dataset = config.dataset
    return bool(dataset.val_fraction) or dataset.num_classes is None or "val" in dataset.arguments


def refuse_what_needs_validation(config: Config) -> None:
    """For a run with no validation images."""
    needs = {
        "trainer.patience": config.trainer.patience,
        "objective": (config.objective or "").startswith("val_"),
        "noise.validation": config.noise.validation,
    }
    for key in filter(needs.get, needs):
        raise UserError(
            f"{key} needs validation images. Use dataset.val_fraction=0.1, with enough images in each class."
        )


def _check_trainer(config: Config) -> None:
    trainer = config.trainer
    check_count("trainer.epochs", trainer.epochs, maximum=100_000)
    check_count("trainer.batch_size", trainer.batch_size, maximum=65_536)
    check_count("trainer.eval_every", trainer.eval_every)
    check_count("trainer.workers", trainer.workers or 0, 0, 256)
    check_number("trainer.checkpoint_minutes", trainer.checkpoint_minutes)
    check_choice("trainer.precision", trainer.precision, ("auto", "fp32", "bf16", "fp16"))
    check_choice("trainer.graph", trainer.graph, ("auto", "true", "false"))
    check_count("trainer.grad_accum_steps", trainer.grad_accum_steps)
    if trainer.grad_clip is not None:
        check_number("trainer.grad_clip", trainer.grad_clip, above=True)
    if trainer.curve_points is not None:
        check_count("trainer.curve_points", trainer.curve_points)
    if trainer.patience is not None:
        check_count("trainer.patience", trainer.patience)
    if trainer.ema is not None and not 0 < trainer.ema < 1:
        raise UserError(
            f"trainer.ema={trainer.ema} is out of range. Use null, or a decay between 0 and 1 such as 0.99."
        )
    if trainer.monitor is not None and trainer.patience is None:
        raise UserError("trainer.monitor is the metric that early stopping follows. Add trainer.patience=10.")
    if trainer.monitor is not None and not trainer.monitor.startswith("val_"):
        raise UserError(f"trainer.monitor={trainer.monitor} would stop on test images. Use val_{trainer.monitor}.")


def _check_data(config: Config) -> None:
    dataset, task = config.dataset, config.task["name"]
    check_number("noise", config.noise.rate, 0, 1)
    check_number("dataset.fraction", dataset.fraction, 0, 1, above=True)
    check_number("dataset.imbalance", dataset.imbalance, 1)
    check_number("dataset.val_fraction", dataset.val_fraction, 0, 0.9)
    check_count("augment.padding", config.augment.padding, 0, 2048)
    check_number("augment.degrees", config.augment.degrees, 0, 180)
    check_count("dataset.image_size", dataset.image_size, 8, 2048)
    if dataset.val_last_classes and not dataset.val_whole_classes:
        raise UserError("dataset.val_last_classes chooses whole classes. Add dataset.val_whole_classes=true.")
    if dataset.max_classes is not None:
        check_count("dataset.max_classes", dataset.max_classes, 4)
    if {len(dataset.mean), len(dataset.std)} - {0, 3} or min(dataset.std, default=1) <= 0:
        raise UserError("dataset.mean and dataset.std need three numbers each, and std must be above 0.")
    if dataset.tasks is not None and task not in dataset.tasks:
        raise UserError(
            f"loss={config.loss['name']} is for {task}, which {dataset.name} does not serve. "
            f"Use a loss for {' or '.join(dataset.tasks)}, or another data set."
        )


def _check_head(config: Config) -> None:
    model = config.model
    check_count("model.head_width", model["head_width"], 0, 65_536)
    check_count("model.head_depth", model["head_depth"], 1, 64)
    check_count("model.head_components", model["head_components"], 0, 65_536)
    for key in ("frozen", "head_unit_length", "head_calibrated"):
        if not isinstance(model[key], bool):
            raise UserError(f"model.{key}={model[key]} is not allowed. Use true or false.")
    if not model["frozen"]:
        for key, unused in HEAD_KEYS.items():
            if model[key] != unused:
                raise UserError(f"model.{key} is for a head on frozen features. Add model.frozen=true.")
        return
    if model["head_depth"] > 1 and not model["head_width"]:
        raise UserError("model.head_depth counts hidden layers, and a head of width 0 has none. Set model.head_width.")
    if not model.get("weights"):
        raise UserError(f"model.frozen=true needs weights, and {model['name']} has none here. Set model.weights.")
    if config.augment.image or config.augment.batch:
        raise UserError(
            f"model.frozen=true embeds each image once, so augment={config.augment.name} cannot act. Drop it."
        )
