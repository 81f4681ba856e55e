"""`model.json`: what someone needs, besides the weights, to use a run's network."""

from dataclasses import asdict, replace
from typing import Any

from seqdraw.data.images import ImageData, ImageFiles
from seqdraw.data.preprocessing import Preprocessing
from seqdraw.engine.schema import Config


def describe_model(config: Config, data: ImageData | None, outputs: int, kind: str) -> dict[str, Any]:
    """Without the data, classes go by their numbers and images are taken to be files."""
    dataset = config.dataset
    preprocessing = Preprocessing(dataset.image_size, dataset.mean, dataset.std, square=dataset.square_test_resize)
    if data and isinstance(images := data.test.images, ImageFiles):
        preprocessing = replace(preprocessing, upright=images.upright)
    elif data:
        preprocessing = replace(preprocessing, stored_size=images.shape[1])  # type: ignore[union-attr]
    names = (data and data.class_names) or [str(number) for number in range(outputs)]
    return {
        "network": config.model.get("name"),
        "outputs": outputs,
        "kind": kind,
        "classes": list(names[:outputs]) if kind == "logits" else None,
        "temperature": config.loss.get("temperature", 1) if kind == "logits" else None,
        "preprocessing": asdict(preprocessing),
    }
