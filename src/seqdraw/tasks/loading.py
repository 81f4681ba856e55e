"""A task's loaders and augmentations, as the config describes them."""

import torch
from torch import nn

from seqdraw.config.instantiate import instantiate
from seqdraw.config.parsing import shared_defaults
from seqdraw.config.schema import Config
from seqdraw.data.images import Split
from seqdraw.data.loaders import Loader, Pipeline
from seqdraw.errors import UserError
from seqdraw.tasks.runtime import Runtime


def make_loader(config: Config, split: Split, runtime: Runtime, keep_decoded: bool = False) -> Loader:
    dataset, augment = config.dataset, config.augment
    pipeline = Pipeline(
        dataset.image_size,
        dataset.mean,
        dataset.std,
        dataset.square_test_resize,
        runtime.device,
        runtime.workers,
        augment.crop_and_flip,
        instantiate("augment.image", augment.image) if augment.image else None,
        augment.padding,
        augment.degrees,
    )
    loader = Loader(split, pipeline, keep_decoded)
    is_turned = augment.crop_and_flip and loader.is_on_device and not loader.holds_features
    usual = shared_defaults()["augment"]
    if not is_turned and (augment.padding, augment.degrees) != (usual["padding"], usual["degrees"]):
        raise UserError("augment.padding and augment.degrees act only on images in an array, as CIFAR's. Drop them.")
    return loader


def make_scoring_loader(config: Config, split: Split, runtime: Runtime) -> Loader:
    """Files that are scored again and again are decoded once, if they fit."""
    is_repeated = config.trainer.eval_every < config.trainer.epochs
    return make_loader(config, split, runtime, keep_decoded=is_repeated and runtime.world_size == 1)


def make_input_augmentation(config: Config, train: Loader) -> nn.Module | None:
    if not config.augment.inputs:
        return None
    features = torch.from_numpy(train.split.images) if train.holds_features else None
    return instantiate("augment.inputs", config.augment.inputs, features=features).to(train.pipeline.device)


def off_device(train: Loader) -> str | None:
    """For `Task.uncapturable`."""
    return None if train.is_on_device else "the images are files, which do not live on the device"
