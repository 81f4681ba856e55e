"""What a run hands to its task: plain values, and a builder for each part that a config names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn

from seqdraw.data.images import Split
from seqdraw.data.loaders import Loader


@dataclass(frozen=True)
class Subset:
    """The `dataset` keys of the same names."""

    fraction: float
    max_classes: int | None
    val_fraction: float
    val_whole_classes: bool
    split_seed: int


@dataclass(frozen=True)
class Ingredients:
    """A builder takes keywords, such as `num_classes`, and passes on those that its class asks for."""

    seed: int
    batch_size: int
    devices: int
    names: dict[str, str]  # of each group's option, for messages
    num_classes: int | None  # as far as is known before the data is read
    has_superclasses: bool
    subset: Subset
    noise_kind: str
    noise_rate: float
    k: int  # the loss's, or 1
    pretrained: bool
    loss: Callable[..., nn.Module]
    sampler: Callable[..., Any] | None
    batch_transform: Callable[..., Any] | None
    model: Callable[[int, Split], nn.Module]  # from its number of outputs and the training images
    loader: Callable[..., Loader]
