"""Opens a finished run's folder, without running code that it names."""

import re
from collections import OrderedDict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from omegaconf import OmegaConf
from torch import Tensor, nn

from seqdraw.config.instantiate import targets
from seqdraw.config.parsing import parse
from seqdraw.config.schema import Config, as_tree
from seqdraw.data.disk.cache import read_arrays
from seqdraw.data.images import ImageData
from seqdraw.data.splits import Splits
from seqdraw.errors import UserError
from seqdraw.files import is_weights_file, read_text
from seqdraw.inference.trained import TrainedModel
from seqdraw.metrics.noisy_lists import Validation
from seqdraw.migrate.descriptions import upgraded_description
from seqdraw.models import Embedder
from seqdraw.paths import config_dir
from seqdraw.runs.folder import BACKBONE_FILE, RunFolder
from seqdraw.runs.reading import read_data
from seqdraw.runs.stored_config import stored_config
from seqdraw.runs.stored_split import stored_split
from seqdraw.tasks.class_files import VALIDATION_LISTS, VALIDATION_SCORES
from seqdraw.tasks.networks import make_head, prepare_network

# The groups that splitting the data builds something of.
_FOR_DATA = ("dataset", "task", "loss", "sampler", "noise", "metrics")


class StoredRun:
    def __init__(self, path: Path, own_configs: Path | None = None, data_dir: str | None = None) -> None:
        self.folder, self._own_configs, self._data_dir = RunFolder(path.expanduser()), own_configs, data_dir
        result, checkpoint = self.folder.read("result.json"), self.folder.load_checkpoint()
        if result is None or result["status"] != "finished" or checkpoint is None:
            raise UserError(f"{path} is not a finished run with its checkpoint.pt. Name one run's folder.")
        self.result: dict[str, Any] = result
        self.checkpoint: dict[str, Any] = checkpoint
        self.weights: dict[str, Tensor] = checkpoint["model"]

    @property
    def is_frozen(self) -> bool:
        return bool(self._config.model["frozen"])

    def config(self, *groups: str) -> Config:
        """For this machine. In `groups`, which the caller will build, it may name only classes that are at hand."""
        config = self._config
        for group in groups:
            for target in targets(as_tree(config)[group]):
                if target not in self._known_targets(group) and not _is_our_noise(group, target):
                    raise UserError(
                        f"{self.folder.path / 'config.yaml'} names {target}, which is no {group} option. "
                        "If it is yours, pass --config-dir."
                    )
        return config

    def _known_targets(self, group: str) -> set[str]:
        """Those in the group's options, and in the files of any group that set keys of others."""
        texts = [text for file, text in self._config_files.items() if "_global_" in text or file.parent.name == group]
        return {target for text in texts for target in re.findall(r"_target_:\s*['\"]?([\w.]+)", text)}

    @cached_property
    def _config_files(self) -> dict[Path, str]:
        folders = [folder for folder in (config_dir(), self._own_configs) if folder]
        return {file: read_text(file) for folder in folders for file in folder.rglob("*.yaml")}

    @cached_property
    def _config(self) -> Config:
        path, tree = self.folder.path / "config.yaml", stored_config(self.folder.path)
        try:
            config = parse(tree | {"cache_dir": _cache_dir()})  # A stored file gets no say over paths to write to.
        except (UserError, TypeError, KeyError) as error:
            raise UserError(f"{path} is damaged ({str(error).splitlines()[0]}). Restore it.") from None
        trainer = replace(config.trainer, device="cpu", precision="fp32", compile=False, workers=None)
        model = self._without_download(config.model)
        # Its algorithm only trains, so nothing that opens the run builds it.
        return replace(config, data_dir=self._data_dir or config.data_dir, trainer=trainer, model=model, algorithm={})

    def _without_download(self, model: dict[str, Any]) -> dict[str, Any]:
        """The folder has the weights. Only the architecture that they came with must be kept."""
        model, name, weights = dict(model), str(model.get("name")), model.get("weights")
        if "stem" in model:  # A timm model.
            is_tagged = not is_weights_file(weights) if weights else "." in name or ":" in name
            if is_tagged and model["stem"] == "auto":
                model["stem"] = "imagenet"
            described = (self.folder.read("model.json") or {}) if ":" in name else {}
            model |= described.get("arguments", {}) | {"name": described.get("network", name.partition(".")[0])}
        if weights:
            model["weights"] = str(self.folder.path / BACKBONE_FILE) if model["frozen"] else None
        return model

    def split(self) -> tuple[ImageData, Splits] | None:
        """Returns the data and the split that the run trained on, or None if its images have changed or are gone."""
        return stored_split(self.folder, self.config(*_FOR_DATA))

    def data(self) -> tuple[ImageData, bool]:
        """Returns the data as the run read it if the files still allow, and whether they do."""
        found = self.split()
        return (found[0], True) if found else (read_data(self.config("dataset")), False)

    @cached_property
    def description(self) -> dict[str, Any]:
        return upgraded_description(self.folder.read("model.json"), self._config, self.weights, self.data)

    def model(self) -> TrainedModel:
        config, outputs = self.config("model"), self.description["outputs"]
        own = {name.removeprefix("backbone."): value for name, value in self.weights.items()}
        is_embedder = self.description["kind"] == "embedding"
        if config.model["frozen"]:
            head = make_head(config, len(own["mean"]), outputs)
            head.load_state_dict(own)
            network: nn.Module = nn.Sequential(OrderedDict(features=prepare_network(config, 0)(), head=head))
        else:
            network = prepare_network(config, outputs)()
            network.load_state_dict(own if is_embedder else self.weights)
        network = Embedder(network, False) if is_embedder else network
        for_lists = self._label_scores(), self.validation(), self.unvalidated_share()
        return TrainedModel(network, self.description, *for_lists).eval()

    def unvalidated_share(self) -> float:
        """Returns the share of the images whose class has no validation image, or 0 if the run did not store it."""
        stored = read_arrays(self.folder.path / VALIDATION_LISTS, ["unvalidated"])
        return float(stored["unvalidated"]) if stored else 0.0

    def validation(self) -> Validation | str:
        path = self.folder.path / VALIDATION_LISTS
        stored = read_arrays(path, ["scores", "mean_sizes", "ranks"])
        return Validation(**stored, classes=self.description["outputs"]) if stored else _missing(path)

    def _label_scores(self) -> Tensor | str:
        path = self.folder.path / VALIDATION_SCORES
        if not path.exists() and not any(name.startswith("val_") for name in self.result["metrics"]):
            return "This run has none. Train it with dataset.val_fraction=0.1."
        try:
            return torch.from_numpy(np.load(path, allow_pickle=False))
        except (OSError, ValueError, EOFError):
            return _missing(path)


def _missing(path: Path) -> str:
    return f"{path} is missing or damaged. Without that file, scripts/evaluate.py on the run writes it."


def _is_our_noise(group: str, target: str) -> bool:
    """The files of these two compose their `_target_` from `noise.kind`."""
    return group == "noise" and target in ("seqdraw.data.noise.superclass", "seqdraw.data.noise.symmetric")


def _cache_dir() -> str:
    return OmegaConf.load(config_dir() / "config.yaml").cache_dir
