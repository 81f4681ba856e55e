"""`model.frozen=true`: an image goes through the pretrained network once, when a run first uses it."""

import hashlib
import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from seqdraw.data.batching import in_batches
from seqdraw.data.cache import cached_folder, read_arrays
from seqdraw.data.changes import checksum
from seqdraw.data.feature_store import FeatureStore
from seqdraw.data.images import Array, ImageData, Split
from seqdraw.data.loaders import Loader
from seqdraw.engine.identity import identity
from seqdraw.engine.schema import Config
from seqdraw.files import atomic_write
from seqdraw.tasks.runtime import Runtime

_BATCH = 64
BACKBONE_FILE = "backbone.safetensors"


def numbered(data: ImageData) -> ImageData:
    """`data` with each image's number in its place."""
    train, test = np.split(np.arange(len(data.train) + len(data.test)), [len(data.train)])
    return replace(data, train=Split(train, data.train.labels), test=Split(test, data.test.labels))


def store_for(
    config: Config,
    data: ImageData,
    backbone: Callable[[], nn.Module],
    loader: Callable[[Split], Loader],
    runtime: Runtime,
) -> FeatureStore:
    """Features are computed in fp32, whatever the run's precision, so that they serve every run."""
    preprocessing = [getattr(config.dataset, key) for key in ("image_size", "mean", "std", "square_test_resize")]
    key = _key(config, data.fingerprint, checksum(data, _folder(config).parent), preprocessing)
    network = cache(lambda: replace(runtime, precision="fp32").place(backbone()).eval())
    everything = cache(lambda: data.train.join(data.test))
    store = FeatureStore(_folder(config) / f"v2-{key}", lambda some: _embed(network(), loader(everything().take(some))))
    whole = read_arrays(_folder(config) / f"v1-{key}.npz")
    if whole is not None:
        rows = np.concatenate([whole["train"], whole["test"]])
        if not _is_half_precision(rows):
            store.add(np.arange(len(rows)), rows)
    return store


def _is_half_precision(rows: Array) -> bool:
    sample = torch.from_numpy(rows[:64])
    return any(torch.equal(sample.to(half).float(), sample) for half in (torch.bfloat16, torch.float16))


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
    network = {key: named[key] for key in named if key.startswith("model.") and not key.startswith("model.head_")}
    return hashlib.sha256(json.dumps([network, *others], sort_keys=True).encode()).hexdigest()[:16]


@torch.no_grad()
def _embed(network: nn.Module, loader: Loader) -> Array:
    with closing(loader.batches(in_batches(np.arange(len(loader.split)), _BATCH))) as loaded:
        return torch.cat([network(images).float().cpu() for images, _ in loaded]).numpy()
