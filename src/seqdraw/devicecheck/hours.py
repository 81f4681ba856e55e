"""Times each recipe's step on generated images, and adds up each experiment's steps at the papers' size."""

import json
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from seqdraw.cli.composer import Composer
from seqdraw.cli.plan import expand
from seqdraw.data.images import ImageData, Split
from seqdraw.engine import assembly
from seqdraw.engine.graph import WARM_UP_STEPS, CudaGraph
from seqdraw.engine.graph_trial import new_stepper
from seqdraw.engine.schema import Config
from seqdraw.engine.timings import NETWORK_KEYS, Timings, recipe_key
from seqdraw.streams import stream
from seqdraw.tasks.runtime import Runtime


class Size(NamedTuple):
    training_images: int
    training_classes: int
    on_device: bool = False


SIZES = {
    "cifar100": Size(50_000, 100, on_device=True),
    "imagenet": Size(1_281_167, 1000),
    "cub": Size(5864, 100),
    "cars": Size(8054, 98),
    "sop": Size(59_551, 11_318),
}
# Off a GPU, one full batch of ResNet-50 would take a minute and 20 GB.
_CPU_BATCH = 8
_TINY_MODEL = {"_target_": "seqdraw.models.small_cnn", "name": "small_cnn", "width": 1, "frozen": False}


def workload(composer: Composer, experiment: str) -> list[tuple[Config, int]]:
    """Its recipes, each with the steps of all its runs. Empty if it has a data set of unknown size."""
    points = expand(composer, {"experiment": [experiment]})
    alike = Counter(json.dumps({k: v for k, v in point.items() if k not in ("seed", "noise.rate")}) for point in points)
    configs = [(composer.compose(json.loads(point))[0], runs) for point, runs in alike.items()]
    if any(config.dataset.name not in SIZES or config.model["frozen"] for config, _ in configs):
        return []
    per_epoch: dict[str, int] = {}
    for config, _ in configs:
        if (key := _epoch_key(config)) not in per_epoch:
            per_epoch[key] = assembly.steps_per_epoch(config, _generated(config, *SIZES[config.dataset.name][:2], 1))
    return [(config, runs * config.trainer.epochs * per_epoch[_epoch_key(config)]) for config, runs in configs]


def _epoch_key(config: Config) -> str:
    return repr((config.dataset, config.task, config.trainer.batch_size))


def _generated(config: Config, images: int, classes: int, side: int) -> ImageData:
    """Retrieval tests on other classes than it trains on."""
    pixels = stream(0).randint(256, size=(images, side, side, 3), dtype=np.uint8)
    labels, offset = np.arange(images) % classes, classes * bool(config.sampler)
    test = Split(pixels[:8], labels[:8] + offset)
    return ImageData(Split(pixels, labels), test, max(config.dataset.num_classes or 0, classes + offset))


class Stopwatch:
    def __init__(self, runtime: Runtime, device_name: str, graphs: bool) -> None:
        self.runtime, self.graphs, self.timings = runtime, graphs, Timings(device_name)
        self._networks: dict[str, float] = {}

    def seconds(self, config: Config) -> float:
        if (key := recipe_key(config)) not in self.timings.seconds:
            self.timings.seconds[key] = (self._whole if self.runtime.device.type == "cuda" else self._in_parts)(config)
        return self.timings.seconds[key]

    def _whole(self, config: Config) -> float:
        on_device = SIZES[config.dataset.name].on_device
        return self._timed(config, 100 if on_device else 8, WARM_UP_STEPS + 1, self.graphs and on_device)

    def _in_parts(self, config: Config) -> float:
        """The network on a small batch, scaled up, plus the loss and the sampler on a whole one."""
        if (key := recipe_key(config, NETWORK_KEYS)) not in self._networks:
            few = replace(config, trainer=replace(config.trainer, batch_size=_CPU_BATCH))
            self._networks[key] = self._timed(few, 1, 1, False) * config.trainer.batch_size / _CPU_BATCH
        tiny = replace(config, model=_TINY_MODEL, dataset=replace(config.dataset, image_size=8))
        return self._networks[key] + self._timed(tiny, 1, 1, False)

    def _timed(self, config: Config, steps: int, warm_up: int, graph: bool) -> float:
        size = config.trainer.batch_size
        dataset = replace(config.dataset, fraction=1.0, val_whole_classes=False)
        config = replace(config, dataset=dataset, model=config.model | {"weights": None})
        data = _generated(config, max(4 * size, 64), max(size // 2, 4) if config.sampler else 8, dataset.image_size)
        stepper = new_stepper(config, data, self.runtime, CudaGraph(self.runtime.device) if graph else None)
        with closing(stepper.task.batches(1, 0)) as batches:
            batch = next(batches)
        started = 0.0
        for step in range(warm_up + steps):
            if step == warm_up:
                stepper.loss_sum.item()  # Waits for the device.
                started = time.perf_counter()
            stepper.take(batch)
        stepper.loss_sum.item()
        seconds = (time.perf_counter() - started) / steps
        del stepper
        torch.cuda.empty_cache()
        return seconds
