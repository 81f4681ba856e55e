"""Loads a network's weights from a file, without running code from it."""

import logging
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from seqdraw.errors import UserError

log = logging.getLogger(__name__)


def is_weights_file(weights: str) -> bool:
    """Whether `weights` names a file, as opposed to a timm tag."""
    return "/" in weights or "." in weights or Path(weights).is_file()


def load_weights(model: nn.Module, file: str, head: str | tuple[str, ...]) -> None:
    """Reads safetensors, a state dict or a run's checkpoint. A `head` that does not fit stays as it is."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise UserError(f"There is no weights file {path.absolute()}. Correct model.weights.")
    try:
        if path.suffix == ".safetensors":
            state: Any = safetensors.torch.load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
        state = state.get("model", state.get("state_dict", state))
        state = {name.removeprefix("module.").removeprefix("backbone."): value for name, value in state.items()}
        shapes = {name: value.shape for name, value in state.items()}
    except Exception as error:  # Each format fails in its own way.
        raise UserError(
            f"{path} is damaged or holds more than tensors ({type(error).__name__}). Save a plain state dict."
        ) from None
    own = model.state_dict()
    unfit = [name for name in own if shapes.get(name) != own[name].shape and "num_batches_tracked" not in name]
    heads = tuple(f"{name}." for name in ([head] if isinstance(head, str) else head))
    if wrong := [name for name in [*unfit, *(state.keys() - own.keys())] if not name.startswith(heads)]:
        raise UserError(f"{path} does not fit this model at {wrong[0]}. Choose the model and model.stem it came from.")
    if unfit:
        log.info("%s has no head of this size, so the head starts afresh.", path)
    model.load_state_dict({name: state[name] for name in own if name in state and name not in unfit}, strict=False)
