"""The network that a config names, for training and for opening a finished run."""

from collections.abc import Callable

import torch
from torch import nn

from seqdraw.config.checks import HEAD_KEYS
from seqdraw.config.instantiate import prepare, without
from seqdraw.config.schema import Config
from seqdraw.data.images import Split
from seqdraw.models.head import Head
from seqdraw.streams import derive_seed


def prepare_network(config: Config, outputs: int) -> Callable[[], nn.Module]:
    """With 0 outputs it gives pooled features."""
    options = without(config.model, ["frozen", *HEAD_KEYS])
    return prepare("model", options, outputs=outputs, num_classes=outputs, image_size=config.dataset.image_size)


def seeded_network(config: Config, outputs: int) -> nn.Module:
    _seed_weights(config)
    return prepare_network(config, outputs)()


def make_head(config: Config, features: int, outputs: int) -> Head:
    model = config.model
    width, depth, components = model["head_width"], model["head_depth"], model["head_components"]
    return Head(features, width, outputs, depth, components, model["head_unit_length"], model["head_calibrated"])


def build_model(config: Config, outputs: int, train: Split) -> nn.Module:
    """What trains: the network, or with `model.frozen=true` a head on the features that `train` holds."""
    if not config.model["frozen"]:
        return seeded_network(config, outputs)
    _seed_weights(config)
    features = torch.from_numpy(train.images)
    head = make_head(config, features.shape[1], outputs)
    head.standardise_to(features)
    return head


def _seed_weights(config: Config) -> None:
    torch.default_generator.manual_seed(derive_seed(config.seed, "weights"))
