"""`model.frozen=true`: every image goes through the pretrained network once, for all the runs that share it."""

import hashlib
import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn
from tqdm import tqdm

from seqdraw.data.batching import in_batches
from seqdraw.data.cache import cached_arrays, cached_folder
from seqdraw.data.changes import checksum
from seqdraw.data.images import Array, ImageData, Split
from seqdraw.data.loaders import Loader
from seqdraw.engine.identity import identity
from seqdraw.engine.schema import Config
from seqdraw.files import atomic_write
from seqdraw.tasks.runtime import Runtime

_BATCH = 64
BACKBONE_FILE = "backbone.safetensors"


def embedded(
    config: Config,
    data: ImageData,
    backbone: Callable[[], nn.Module],
    loader: Callable[[Split], Loader],
    runtime: Runtime,
) -> ImageData:
    """`data` with a row of features in place of each image."""
    preprocessing = [getattr(config.dataset, key) for key in ("image_size", "mean", "std", "square_test_resize")]
    key = _key(config, data.fingerprint, checksum(data, _folder(config).parent), preprocessing)

    def embed_all() -> dict[str, Array]:
        network = runtime.place(backbone()).eval()
        return {name: _embed(network, loader(getattr(data, name)), runtime) for name in ("train", "test")}

    stored = cached_arrays(_folder(config) / f"v1-{key}.npz", embed_all)
    return replace(data, train=Split(stored["train"], data.train.labels), test=Split(stored["test"], data.test.labels))


def keep_backbone(config: Config, backbone: Callable[[], nn.Module], run: Path) -> None:
    """The checkpoint has only the head, and a run's folder must be enough to predict with. A link takes no room."""

    def save(folder: Path) -> None:
        weights = {name: tensor.contiguous() for name, tensor in backbone().state_dict().items()}
        (folder / BACKBONE_FILE).write_bytes(safetensors.torch.save(weights))

    if not (run / BACKBONE_FILE).exists():
        source = cached_folder(_folder(config) / _key(config, config.dataset.image_size), save) / BACKBONE_FILE
        try:
            (run / BACKBONE_FILE).hardlink_to(source)
        except OSError:  # It is on another disk.
            with atomic_write(run / BACKBONE_FILE) as file:
                file.write(source.read_bytes())


def _folder(config: Config) -> Path:
    return Path(config.cache_dir).expanduser() / "features"


def _key(config: Config, *others: object) -> str:
    """Of the frozen network, whose weights count by their tag or their file's content."""
    named = identity(config, "")
    network = {key: named[key] for key in named if key.startswith("model.") and key != "model.head_width"}
    return hashlib.sha256(json.dumps([network, *others], sort_keys=True).encode()).hexdigest()[:16]


@torch.no_grad()
def _embed(network: nn.Module, loader: Loader, runtime: Runtime) -> Array:
    batches = in_batches(np.arange(len(loader.split)), _BATCH)
    with closing(loader.batches(batches)) as loaded, runtime.autocast():
        progress = tqdm(loaded, "embedding", len(batches), unit="batch", leave=False, disable=None)
        return torch.cat([network(images).float().cpu() for images, _ in progress]).numpy()
