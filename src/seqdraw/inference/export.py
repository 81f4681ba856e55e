"""A finished run's network as one file, for use without seqdraw. `model.json` goes along as its metadata."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from seqdraw.errors import UserError
from seqdraw.files import atomic_write, check_writable
from seqdraw.inference.stored import StoredRun
from seqdraw.inference.trained import TrainedModel

log = logging.getLogger(__name__)


def export(run: StoredRun, path: Path) -> None:
    writers = {".safetensors": _as_safetensors, ".onnx": _as_onnx}
    if path.suffix.lower() not in writers:
        raise UserError(f"Cannot export to {path.name}. End its name in .safetensors or .onnx.")
    check_writable(path, "--export")
    metadata = {"run": run.folder.path.resolve().name, "seqdraw": json.dumps(run.description)} | _short_lists(run)
    content = writers[path.suffix.lower()](run, metadata)
    with atomic_write(path, "--export") as file:
        file.write(content)


def _short_lists(run: StoredRun) -> dict[str, str]:
    """For a classifier with validation images. docs/own-images.md turns these into a threshold."""
    validation = run.validation()
    if isinstance(validation, str):
        if any(name.startswith("val_") for name in run.result["metrics"]) and run.description["classes"]:
            log.warning("The export has no short lists. %s", validation)
        return {}
    try:
        share = validation.estimated_share()
    except UserError:
        share = None
    lists = {"probabilities": np.exp(validation.scores).tolist(), "mean_sizes": validation.mean_sizes.tolist()}
    return {"short_lists": json.dumps(lists | {"label_noise": share, "unvalidated": run.unvalidated_share()})}


def _as_safetensors(run: StoredRun, metadata: dict[str, str]) -> bytes:
    weights = run.model().network.state_dict() if run.is_frozen else run.weights
    contiguous = {name: tensor.contiguous() for name, tensor in weights.items()}
    return safetensors.torch.save(contiguous, {"format": "pt"} | metadata)


class _WithProbabilities(nn.Module):
    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.model(images)
        return logits, (logits / (self.model.temperature or 1)).softmax(1)


def _as_onnx(run: StoredRun, metadata: dict[str, str]) -> bytes:
    if not find_spec("onnxscript"):
        raise UserError('An ONNX export needs onnx and onnxscript. Run `pip install ".[onnx]"`.')
    model = run.model()
    size = model.preprocess.size
    with _quietly():
        program = torch.onnx.export(
            (_WithProbabilities(model) if model.classes else model).eval(),
            (torch.zeros(2, 3, size, size),),
            input_names=["images"],
            output_names=["logits", "probabilities"] if model.classes else ["embeddings"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props.update(metadata)
    return program.model_proto.SerializeToString()


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, which a user can do nothing about."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            yield
    finally:
        logger.setLevel(level)
