"""Opens a finished run's folder, from any release, without running code that it names."""

import logging
import re
from collections import OrderedDict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from torch import Tensor, nn

from seqdraw.data.images import ImageData
from seqdraw.data.preprocessing import Preprocessing
from seqdraw.engine import assembly
from seqdraw.engine.components import targets
from seqdraw.engine.description import describe_model
from seqdraw.engine.features import BACKBONE_FILE
from seqdraw.engine.parsing import parse
from seqdraw.engine.run_folder import RunFolder
from seqdraw.engine.schema import Config, as_tree
from seqdraw.errors import UserError
from seqdraw.files import read_text
from seqdraw.models import Embedder
from seqdraw.models.weights import is_weights_file
from seqdraw.settings import config_dir

log = logging.getLogger(__name__)


class TrainedModel(nn.Module):
    """Maps a batch of preprocessed images to logits, or to unit embeddings if `classes` is None."""

    def __init__(self, network: nn.Module, description: dict[str, Any]) -> None:
        super().__init__()
        self.network = network
        self.classes: list[str] | None = description["classes"]
        self.temperature: float | None = description["temperature"]
        self.preprocess = Preprocessing(**description["preprocessing"])

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images)

    def probabilities(self, images: Tensor) -> Tensor:
        """At the temperature of the loss that it was trained with."""
        return (self(images).float() / (self.temperature or 1)).softmax(1)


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
        return (self.folder.path / BACKBONE_FILE).exists()

    def config(self, *groups: str) -> Config:
        """For this machine. In `groups`, which the caller will build, it may name only classes that are at hand."""
        config = self._config
        for group in groups:
            for target in targets(as_tree(config)[group]):
                if target not in self._known_targets(group):
                    raise UserError(
                        f"{self.folder.path / 'config.yaml'} names {target}, which is no {group} option. "
                        "If it is yours, pass --config-dir."
                    )
        return config

    def _known_targets(self, group: str) -> set[str]:
        """Those in the group's options, and in the files of any group that set keys of others."""
        files = [file for folder in (config_dir(), self._own_configs) if folder for file in folder.rglob("*.yaml")]
        texts = [text for file in files if "_global_" in (text := read_text(file)) or file.parent.name == group]
        return {target for text in texts for target in re.findall(r"_target_:\s*['\"]?([\w.]+)", text)}

    @cached_property
    def _config(self) -> Config:
        path = self.folder.path / "config.yaml"
        try:
            # A stored file gets no say over paths to write to.
            config = parse(yaml.safe_load(read_text(path)) | {"cache_dir": _cache_dir()})
        except (yaml.YAMLError, UserError, TypeError, KeyError) as error:
            raise UserError(f"{path} is damaged ({str(error).splitlines()[0]}). Restore it.") from None
        # The folder has the weights, so nothing is downloaded; only their stem must be kept.
        name, dot, _ = str(config.model.get("name")).partition(".")
        if "weights" in config.model and (config.model["weights"] or (dot and "stem" in config.model)):
            is_tag = not config.model["weights"] or not is_weights_file(config.model["weights"])
            config.model |= {"stem": "imagenet"} if is_tag and config.model.get("stem") == "auto" else {}
            config.model |= {"name": name} if "stem" in config.model else {}
            config.model["weights"] = str(self.folder.path / BACKBONE_FILE) if config.model["frozen"] else None
        trainer = replace(config.trainer, device="cpu", precision="fp32", compile=False, workers=None)
        return replace(config, data_dir=self._data_dir or config.data_dir, trainer=trainer)

    def data(self) -> ImageData:
        """As the run read it, if the files still allow."""
        data = assembly.read_data(self.config("dataset"))
        wanted = self.result["provenance"]["data"]["fingerprint"]
        readings = [data] if data.fingerprint == wanted or not data.earlier else data.earlier()
        if same := next((reading for reading in readings if reading.fingerprint == wanted), None):
            return same
        log.warning("This is not the data that the run used, so scores and class names may differ.")
        return data

    @cached_property
    def description(self) -> dict[str, Any]:
        if stored := self.folder.read("model.json"):
            return stored
        # A run from before model.json: its last layer says how many outputs it has, and its data the rest.
        outputs = len([*self.weights.values()][-1])
        kind = "embedding" if "dimensions" in self._config.task else "logits"
        try:
            return describe_model(self._config, self.data(), outputs, kind)
        except UserError as error:
            log.warning("This run stores no class names, so classes go by number. Its data would name them: %s", error)
            return describe_model(self._config, None, outputs, kind)

    def model(self) -> TrainedModel:
        config, outputs = self.config("model"), self.description["outputs"]
        own = {name.removeprefix("backbone."): value for name, value in self.weights.items()}
        is_embedder = self.description["kind"] == "embedding"
        if config.model["frozen"]:
            head = assembly.build_head(config, len(own["mean"]), outputs)
            head.load_state_dict(own)
            network: nn.Module = nn.Sequential(OrderedDict(features=assembly.network(config, 0)(), head=head))
        else:
            network = assembly.network(config, outputs)()
            network.load_state_dict(own if is_embedder else self.weights)
        return TrainedModel(Embedder(network, False) if is_embedder else network, self.description).eval()


def _cache_dir() -> str:
    return OmegaConf.load(config_dir() / "config.yaml").cache_dir
