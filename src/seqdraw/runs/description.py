"""`model.json`: what someone needs, besides the weights, to use a run's network."""

from dataclasses import asdict, replace
from typing import Any

from seqdraw.config.checks import HEAD_KEYS
from seqdraw.config.instantiate import without
from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData, ImageFiles
from seqdraw.data.preprocessing import Preprocessing
from seqdraw.models.backbones import timm_arguments


def class_names(data: ImageData | None, count: int) -> list[str]:
    """Without names, classes go by their numbers."""
    return list(data.class_names[:count]) if data and data.class_names else [str(number) for number in range(count)]


def describe_model(config: Config, data: ImageData | None, outputs: int, kind: str) -> dict[str, Any]:
    """Without the data, images are taken to be files."""
    dataset, model = config.dataset, config.model
    preprocessing = Preprocessing(dataset.image_size, dataset.mean, dataset.std, square=dataset.square_test_resize)
    if data and isinstance(data.test.images, ImageFiles):
        preprocessing = replace(preprocessing, upright=data.test.images.upright)
        if data.rendering is not None:
            preprocessing = replace(preprocessing, on_ground=True, levels=data.rendering.levels)
    elif data:
        preprocessing = replace(preprocessing, stored_size=data.test.images.shape[1])  # type: ignore[union-attr]
    network = model.get("name")
    arguments: dict[str, Any] = {}
    if model["_target_"].endswith(".timm_model"):
        own = without(model, ["_target_", "name", "weights", "imagenet_weights", "stem", "frozen", *HEAD_KEYS])
        network, arguments = timm_arguments(model["name"], dataset.image_size, own)
    return {
        "network": network,
        "arguments": arguments,
        "outputs": outputs,
        "kind": kind,
        "classes": class_names(data, outputs) if kind == "logits" else None,
        "temperature": config.loss.get("temperature", 1) if kind == "logits" else None,
        "preprocessing": asdict(preprocessing),
    }
