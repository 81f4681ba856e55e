"""`model.frozen=true`: an image goes through the pretrained network once, when a run first uses it."""

import hashlib
import json
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np
import safetensors.torch
import torch
from torch import nn

import seqdraw
from seqdraw.config.instantiate import targets
from seqdraw.config.schema import Config, flattened
from seqdraw.data.disk.cache import cached_folder
from seqdraw.data.disk.changes import checksum, content_keys
from seqdraw.data.disk.feature_store import FeatureStore
from seqdraw.data.images import Array, ImageData, ImageFiles, Split, fingerprint_of
from seqdraw.data.loaders import Loader
from seqdraw.files import atomic_write, read_text, write_text
from seqdraw.migrate.caches import add_cached_features
from seqdraw.runs.folder import BACKBONE_FILE
from seqdraw.runs.name import identity
from seqdraw.runs.source_code import code_digest
from seqdraw.tasks.loading import make_loader
from seqdraw.tasks.networks import seeded_network
from seqdraw.tasks.runtime import Runtime

_BATCH = 64
_OUR_NETWORKS = ("seqdraw.models.timm_model", "seqdraw.models.small_cnn")
Rows = Generator[Array, None, None]


class Features(Protocol):
    def features(self, numbers: Array) -> Array: ...


def store_for(config: Config, data: ImageData, runtime: Runtime, known_checksum: str | None = None) -> Features:
    """Features are computed in fp32, whatever the run's precision, so that they serve every run."""
    preprocessing = [getattr(config.dataset, key) for key in ("image_size", "mean", "std", "square_test_resize")]
    contents = known_checksum or checksum(data, _folder(config).parent)
    key = _key(
        config, data.fingerprint, contents, preprocessing, *map(fingerprint_of, data.parts[2:]), *data.rendering_name
    )
    network = cache(lambda: replace(runtime, precision="fp32").place(seeded_network(config, 0)).eval())

    def embed(numbers: Array) -> Rows:
        yield from _embed(network(), make_loader(config, Split(data.images(numbers), numbers), runtime))

    by_number = FeatureStore(_folder(config) / f"v2-{key}", embed)
    add_cached_features(by_number, _folder(config), key)
    files = [part.images for part in data.parts if isinstance(part.images, ImageFiles)]
    if contents is None or len(files) < len(data.parts):  # Too many files to read, or none.
        return by_number
    keys = np.concatenate([content_keys(part, _folder(config).parent) for part in files])
    folder = _folder(config) / f"v3-{_key(config, preprocessing, files[0].upright, *data.rendering_name)}"
    return _ByBytes(folder, keys.view(np.int64), embed, by_number)


class _ByBytes:
    """A file's features go by its bytes, so it is embedded once however it is moved, and whatever joins it.

    What `by_number` holds already is taken from there.
    """

    def __init__(self, folder: Path, keys: Array, embed: Callable[[Array], Rows], by_number: FeatureStore) -> None:
        self._keys, self._embed, self._by_number = keys, embed, by_number
        self._number_of = {key: number for number, key in enumerate(keys.tolist())}
        self._store = FeatureStore(folder, self._rows)

    def features(self, numbers: Array) -> Array:
        return self._store.features(self._keys[numbers])

    def _rows(self, keys: Array) -> Rows:
        numbers = [self._number_of[key] for key in keys.tolist()]
        known = self._by_number.at_hand(np.array(numbers))
        with closing(self._embed(np.array([number for number in numbers if number not in known]))) as new:
            for number in numbers:
                yield known[number] if number in known else next(new)


def keep_backbone(config: Config, run: Path) -> None:
    """The checkpoint has only the head, and a run's folder must be enough to predict with. A link takes no room."""

    def save(folder: Path) -> None:
        weights = {name: tensor.contiguous() for name, tensor in seeded_network(config, 0).state_dict().items()}
        (folder / BACKBONE_FILE).write_bytes(safetensors.torch.save(weights))

    if not (run / BACKBONE_FILE).exists():
        source = cached_folder(_folder(config) / _key(config, config.dataset.image_size), save) / BACKBONE_FILE
        try:
            (run / BACKBONE_FILE).hardlink_to(source)
        except OSError:  # It is on another disk.
            with atomic_write(run / BACKBONE_FILE, is_locked=True) as file:
                file.write(source.read_bytes())


def _folder(config: Config) -> Path:
    return Path(config.cache_dir).expanduser() / "features"


def _key(config: Config, *others: object) -> str:
    """Returns a digest of the frozen network, whose weights count by their tag or their file's content."""
    named, given = identity(config, ""), flattened({"model": config.model})
    network = {key: named[key] for key in given if key in named and not key.startswith("model.head_")}
    return hashlib.sha256(json.dumps([network | _code(config), *others], sort_keys=True).encode()).hexdigest()[:16]


def _code(config: Config) -> dict[str, str]:
    """Returns a digest of the network's code. Our two networks need none until they are edited within one version.

    So an upgrade of seqdraw keeps their features.
    """
    digest, target = code_digest(targets(config.model), with_engine=False), config.model["_target_"]
    if target not in _OUR_NETWORKS:
        return {"code": digest}
    first_seen = _folder(config) / f"code-{target}-{seqdraw.__version__}"
    if first_seen.exists():
        return {} if read_text(first_seen) == digest else {"code": digest}
    with suppress(OSError):  # A cache that cannot be written to still serves what it has.
        first_seen.parent.mkdir(parents=True, exist_ok=True)
        write_text(first_seen, digest, "cache_dir")
    return {}


def _embed(network: nn.Module, loader: Loader) -> Rows:
    with closing(loader), closing(loader.in_order(_BATCH)) as loaded:
        for images, _ in loaded:
            with torch.no_grad():
                rows = network(images).float().cpu().numpy()
            yield from rows
