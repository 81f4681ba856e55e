"""Refuses a config that cannot work, before any data loads. `config/checks.py` has the checks that need no torch."""

import numpy as np
import torch
from torch import nn

from seqdraw.config.instantiate import instantiate, keys_of
from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData
from seqdraw.data.splits import Splits
from seqdraw.engine import algorithms
from seqdraw.engine.train import build_optimizer, build_schedule
from seqdraw.runs.reading import reader_of
from seqdraw.tasks.label_noise import prepare_noise
from seqdraw.tasks.networks import prepare_network
from seqdraw.tasks.plugins import build_loss
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import make_task


def check_parts(config: Config, devices: int = 1) -> None:
    """Builds each part that is cheap to build, and matches the keys of the others to their arguments."""
    runtime, classes = Runtime(torch.device("cpu"), world_size=devices), config.dataset.num_classes or 2
    reader_of(config)
    prepare_network(config, 2)
    if config.noise.rate:
        prepare_noise(config)
    build_loss(config, np.arange(classes), classes, config.task.get("dimensions", classes))
    optimizer = build_optimizer(config, {"model": nn.Linear(1, 1)}, runtime)
    schedule = build_schedule(config, optimizer, 100)
    with keys_of("schedule"):
        optimizer.step()
        schedule.step()
    augmentations = {"image": config.augment.image, "batch": config.augment.batch, "inputs": config.augment.inputs}
    for name in filter(augmentations.get, augmentations):
        features = torch.eye(2) if config.model["frozen"] else None
        instantiate(f"augment.{name}", augmentations[name], num_classes=2, features=features)

    task = make_task(config)
    if config.algorithm:
        algorithms.check(config, task, devices)
    task.check_devices(config, devices)


def count_steps(config: Config, data: ImageData, splits: Splits) -> int:
    """Of a whole run, without building its model."""
    return config.trainer.epochs * make_task(config).count_steps(splits)
