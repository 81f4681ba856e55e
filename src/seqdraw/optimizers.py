"""Which parameters weight decay acts on, and an optimiser whose decay follows the size of the data."""

import re
from collections.abc import Collection
from fnmatch import fnmatch
from typing import Any

from torch import nn
from torch.optim import Adam

from seqdraw.errors import check_number

_POSITION_EMBEDDING = re.compile(r"pos(ition(al)?)?_?emb")


def sparing_norms_and_biases(groups: list[dict[str, Any]], parts: Collection[nn.Module]) -> list[dict[str, Any]]:
    """Moves into groups with no decay: vectors, position embeddings, and what a timm network lists as exempt."""
    spared: set[nn.Parameter] = set()
    for module in (module for part in parts for module in part.modules()):
        exempt = module.no_weight_decay() if hasattr(type(module), "no_weight_decay") else ()  # type: ignore[operator]
        for name, parameter in module.named_parameters(recurse=bool(exempt)):
            if parameter.ndim <= 1 or any(fnmatch(name, pattern) for pattern in exempt):
                spared.add(parameter)
    for part in parts:
        spared |= {parameter for name, parameter in part.named_parameters() if _POSITION_EMBEDDING.search(name)}
    return _without_decay_for(spared, groups)


def _without_decay_for(spared: set[nn.Parameter], groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    parted = []
    for group in groups:
        parted.append(group | {"params": [one for one in group["params"] if one not in spared]})
        parted.append(group | {"params": [one for one in group["params"] if one in spared], "weight_decay": 0.0})
    return [group for group in parted if group["params"]]


def ridge(groups: list[dict[str, Any]], lr: float, c: float, num_samples: int, fused: bool = False) -> Adam:
    """Adam on the mean loss plus |weights|^2 / (2 c samples), as scikit-learn's logistic regression with C = c.

    Biases go free. The penalty fades as the samples grow, so one `c` serves small and large data sets.
    """
    check_number("c", c, above=True)
    biases = {parameter for group in groups for parameter in group["params"] if parameter.ndim <= 1}
    return Adam(_without_decay_for(biases, groups), lr, weight_decay=1 / (c * num_samples), fused=fused)
