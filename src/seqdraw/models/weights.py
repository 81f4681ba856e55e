"""Loads a network's weights from a file, without running code from it."""

import logging
import math
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from seqdraw.errors import UserError

log = logging.getLogger(__name__)
# Where training scripts keep the network: ours and torchvision's, timm's and Lightning's, and the tutorials'.
_ENTRIES = ("model", "state_dict", "model_state_dict", "model_state", "net", "state_dict_ema", "model_ema")
# What a distributed wrapper, our embedder and a Lightning module put before each name.
_WRAPPER = re.compile(r"(module|backbone|model|net)\.")
# Tensors that pretraining keeps at the top of a network, and that its features never pass through.
_ONLY_FOR_PRETRAINING = re.compile(r"mask_token|decoder_\w+|logit_(scale|bias)|queue(_ptr)?|center|prototypes")


class _Unread:
    """Stands in for each class and function that a file names, such as those of a script's arguments."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def load_weights(model: nn.Module, file: str, head: str | tuple[str, ...]) -> None:
    """Reads safetensors, a state dict or a checkpoint. A `head` that does not fit stays as it is."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise UserError(f"There is no weights file {path.absolute()}. Correct model.weights.")
    own = model.state_dict()
    state = _unwrapped(_network_in(_read_tensors(path), own, path), own)
    if "pos_embed" in state.keys() & own.keys() and state["pos_embed"].shape != own["pos_embed"].shape:
        state["pos_embed"] = _resized_positions(state["pos_embed"], model)
    shapes = {name: value.shape for name, value in state.items()}
    unfit = [name for name in own if shapes.get(name) != own[name].shape and "num_batches_tracked" not in name]
    heads = tuple(f"{name}." for name in ([head] if isinstance(head, str) else head))
    layers, extra = set(map(_layer, own)), [name for name in state if name not in own and not name.startswith(heads)]
    # More inside one of our layers is a deeper network. A layer of another name only stands beside ours.
    deeper = [name for name in extra if _layer(name) in layers]
    if wrong := [name for name in [*unfit, *deeper] if not name.startswith(heads)]:
        raise UserError(f"{path} does not fit this model at {wrong[0]}. Choose the model and model.stem it came from.")
    inside = [name for name in extra if _acts_inside(name, model)]
    if inside:
        raise UserError(
            f"{path} has {inside[0]}, which acts inside its network, and this model lacks it. Choose the model that "
            "it came from, or give timm the argument that adds it, as in +model.reg_tokens=4."
        )
    if extra:
        beside = ", ".join(sorted(set(map(_layer, extra))))
        log.info("%s has layers beside the network. Left out: %s.", path, beside)
    if unfit:
        log.info("%s has no head of this size, so the head starts afresh.", path)
    model.load_state_dict({name: state[name] for name in own if name in state and name not in unfit}, strict=False)


def _acts_inside(name: str, model: nn.Module) -> bool:
    """A tensor with no layer of its own, such as a token, does. So does a layer that the model has switched off."""
    if "." not in name:
        return not _ONLY_FOR_PRETRAINING.fullmatch(name)
    return hasattr(model, _layer(name))


def _read_tensors(path: Path) -> Mapping[str, Tensor]:
    try:
        stored: Any = safetensors.torch.load_file(path) if path.suffix == ".safetensors" else _unpickled(path)
        state = next((stored[entry] for entry in _ENTRIES if isinstance(stored.get(entry), Mapping)), stored)
        if not all(isinstance(name, str) and isinstance(value, Tensor) for name, value in state.items()):
            raise TypeError
    except Exception as error:  # Each format fails in its own way.
        raise UserError(
            f"{path} is damaged or holds more than tensors ({type(error).__name__}). Save a plain state dict."
        ) from None
    if any(stored.get(entry, state) is not state for entry in ("state_dict_ema", "model_ema")):
        log.info("%s also has averaged (EMA) weights. The plain ones are used.", path)
    return state


def _unpickled(path: Path) -> Any:
    # Only torch's zip format can be asked what it names.
    named = (
        torch.serialization.get_unsafe_globals_in_checkpoint(path)
        if zipfile.is_zipfile(path)
        else ["argparse.Namespace"]
    )
    with torch.serialization.safe_globals([(_Unread, name) for name in named]):
        return torch.load(path, map_location="cpu", weights_only=True)


def _layer(name: str) -> str:
    return name.partition(".")[0]


def _network_in(state: Mapping[str, Tensor], own: Collection[str], path: Path) -> Mapping[str, Tensor]:
    """Others keep the network under a name of their own, at any depth, beside heads, losses and metrics."""
    state = {name.replace("_orig_mod.", ""): value for name, value in state.items()}
    starts = Counter(
        name[: dot.end()] for name in state for dot in re.finditer(r"^|\.", name) if name[dot.end() :] in own
    )
    found = [start for start, count in starts.items() if 2 * count > len(own)]
    if len(found) > 1:
        names = " and ".join(start.rstrip(".") or "the top" for start in found)
        raise UserError(f"{path} holds this network more than once, under {names}. Save the one to use by itself.")
    if found in ([], [""]):
        return state
    (start,) = found
    others = sorted({_beside(name, start) for name in state if not name.startswith(start)})
    if others:
        log.info("The network in %s is %s. Left out: %s.", path, start.rstrip("."), ", ".join(others))
    return {name.removeprefix(start): value for name, value in state.items() if name.startswith(start)}


def _beside(name: str, start: str) -> str:
    """As far as the first of its parts that `start` does not share."""
    steps = accumulate(name.split("."), "{}.{}".format)
    return next((step for step in steps if not start.startswith(f"{step}.")), name)


def _resized_positions(positions: Tensor, model: Any) -> Tensor:
    """A transformer's grid of position embeddings, for this model's image size, as timm resizes its own."""
    from timm.layers import resample_abs_pos_embed

    grid = getattr(getattr(model, "patch_embed", None), "grid_size", None)
    if grid is None or positions.ndim != 3:
        return positions
    extra_tokens = model.pos_embed.shape[1] - grid[0] * grid[1]
    side = math.isqrt(max(positions.shape[1] - extra_tokens, 0))
    if side**2 + extra_tokens != positions.shape[1]:
        return positions
    return resample_abs_pos_embed(positions, list(grid), num_prefix_tokens=extra_tokens)


def _unwrapped(state: Mapping[str, Tensor], own: Collection[str]) -> dict[str, Tensor]:
    """Without the wrappers' names. `torch.compile` adds its own at any depth."""

    def plain(name: str) -> str:
        name = name.replace("_orig_mod.", "")
        while name not in own and (wrapper := _WRAPPER.match(name)):
            name = name[wrapper.end() :]
        return name

    return {plain(name): value for name, value in state.items()}
