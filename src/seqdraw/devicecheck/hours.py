"""Times each kind of step on generated images, and adds up each experiment's work at the papers' size."""

import json
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Generator
from contextlib import closing
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from seqdraw.config.checks import HEAD_KEYS
from seqdraw.config.composer import Composer
from seqdraw.config.grids import expand
from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData, Split
from seqdraw.engine import graph_trial
from seqdraw.engine.cuda_graph import WARM_UP_STEPS
from seqdraw.engine.graph_check import new_trainer
from seqdraw.engine.trainer import Trainer
from seqdraw.engine.work import count_work
from seqdraw.runs.completion import complete
from seqdraw.runs.reading import split_data
from seqdraw.runs.timings import NETWORK_KEYS, Timings, Work, step_key
from seqdraw.streams import stream
from seqdraw.tasks.networks import seeded_network
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import make_task


class Size(NamedTuple):
    training_images: int
    training_classes: int
    on_device: bool = False
    test_images: int = 8


SIZES = {
    "cifar100": Size(50_000, 100, on_device=True, test_images=10_000),
    "imagenet": Size(1_281_167, 1000, test_images=50_000),
    "cub": Size(5864, 100, test_images=5924),
    "cars": Size(8054, 98, test_images=8131),
    "sop": Size(59_551, 11_318, test_images=60_502),
}
# Off a GPU, one full batch of ResNet-50 would take a minute and 20 GB.
_CPU_BATCH = 8
_TINY_MODEL = {"_target_": "seqdraw.models.small_cnn", "name": "small_cnn", "width": 1, "frozen": False} | HEAD_KEYS
_works: dict[str, Work] = {}


def workload(composer: Composer, experiment: str) -> list[tuple[Config, int]]:
    """Its settings, each with the steps of all its runs. None on frozen features, or on data of unknown size."""
    ignored = ("seed", "noise", "noise.rate", "noise.validation")  # They cost a step nothing.
    points = expand(composer, {"experiment": [experiment]})
    alike = Counter(json.dumps({key: point[key] for key in point if key not in ignored}) for point in points)
    configs = [(composer.compose(json.loads(point)).config, runs) for point, runs in alike.items()]
    configs = [(complete(one), runs) for one, runs in configs if one.dataset.name in SIZES and not one.model["frozen"]]
    return [(config, runs * full_size_work(config).steps) for config, runs in configs]


def full_size_work(config: Config) -> Work:
    """Of one run, on as many generated images as its data set has."""
    size = SIZES[config.dataset.name]
    key = repr((size, config.dataset, config.task, config.sampler, config.trainer))
    if key not in _works:
        data = _generated(config, size, side=1)
        _works[key] = count_work(config, data, split_data(config, data))
    return _works[key]


def _embeds(config: Config) -> bool:
    return "dimensions" in config.task


def _generated(config: Config, size: Size, side: int) -> ImageData:
    """Retrieval tests on other classes than it trains on."""
    images, classes = max(size.training_images, size.test_images), size.training_classes
    pixels = stream(0).randint(256, size=(images, side, side, 3), dtype=np.uint8)
    labels, offset = np.arange(images) % classes, classes if _embeds(config) else 0
    train = Split(pixels[: size.training_images], labels[: size.training_images])
    test = Split(pixels[: size.test_images], labels[: size.test_images] + offset)
    return ImageData(train, test, max(config.dataset.num_classes or 0, classes + offset))


class Stopwatch:
    def __init__(self, runtime: Runtime, device_name: str, graphed_losses: Collection[str]) -> None:
        """Steps with any other loss are timed without a CUDA graph."""
        self.runtime, self.graphed_losses, self.timings = runtime, graphed_losses, Timings(device_name)
        self._networks: dict[str, float] = {}

    def seconds(self, config: Config) -> float:
        key = step_key(config)
        if key not in self.timings.seconds:
            self.timings.seconds[key] = (self._whole if self.runtime.device.type == "cuda" else self._in_parts)(config)
        return self.timings.seconds[key]

    def hours(self, config: Config, steps: int) -> float:
        """With the scoring that goes with so many steps."""
        key, work = step_key(config, NETWORK_KEYS), full_size_work(config)
        if key not in self.timings.image_seconds:
            self.timings.image_seconds[key] = self._scoring(config)
        scoring = self.timings.image_seconds[key] * work.images / work.steps
        return steps * (self.seconds(config) + scoring) / 3600

    def _scoring(self, config: Config) -> float:
        """The seconds of one image's forward pass."""
        device, side = self.runtime.device, config.dataset.image_size
        size, passes = (config.trainer.batch_size, 8) if device.type == "cuda" else (_CPU_BATCH, 1)
        model = self.runtime.place(seeded_network(replace(config, model=config.model | {"weights": None}), 128)).eval()
        images = torch.rand(size, side, side, 3, device=device).permute(0, 3, 1, 2)
        with torch.no_grad(), self.runtime.autocast():
            model(images).cpu()
            started = time.perf_counter()
            torch.cat([model(images) for _ in range(passes)]).cpu()
        return (time.perf_counter() - started) / (passes * size)

    def _whole(self, config: Config) -> float:
        on_device = SIZES[config.dataset.name].on_device
        graph = on_device and config.loss["name"] in self.graphed_losses
        return self._timed(config, 100 if on_device else 8, WARM_UP_STEPS + 1, graph)

    def _in_parts(self, config: Config) -> float:
        """The network and the augmentation on a small batch, scaled up, plus the rest of a step on a whole one."""
        key = step_key(config, NETWORK_KEYS)
        if key not in self._networks:
            few = replace(config, trainer=replace(config.trainer, batch_size=_CPU_BATCH))
            self._networks[key] = self._timed(few, 1, 1, False) * config.trainer.batch_size / _CPU_BATCH
        plain = replace(config.augment, image=None)
        tiny = replace(config, model=_TINY_MODEL, dataset=replace(config.dataset, image_size=8), augment=plain)
        return self._networks[key] + self._timed(tiny, 1, 1, False)

    def _timed(self, config: Config, steps: int, warm_up: int, graph: bool) -> float:
        """With the making of each batch, which some augmentations do on the host."""
        trainer = stand_in_trainer(config, self.runtime)
        if graph:
            graph_trial.capture_if_possible(trainer)
        with closing(trainer.task), closing(_batches(trainer)) as batches:
            for batch in islice(batches, warm_up):
                trainer.train_step(batch)
            trainer.totals.wait_for_device()
            started = time.perf_counter()
            for batch in islice(batches, steps):
                trainer.train_step(batch)
            trainer.totals.wait_for_device()
            seconds = (time.perf_counter() - started) / steps
        del trainer
        torch.cuda.empty_cache()
        return seconds


def stand_in_trainer(config: Config, runtime: Runtime) -> Trainer:
    """On generated images. Random weights in a file stand in for pretrained ones, so that batch norm freezes alike."""
    size, model = config.trainer.batch_size, config.model
    dataset = replace(config.dataset, fraction=1.0, val_whole_classes=False)
    config = replace(config, dataset=dataset, model=model | {"weights": None})
    on_gpu = runtime.device.type == "cuda" and dataset.image_size <= 32
    images = max(64, (100 if on_gpu else 4) * size)
    data = _generated(config, Size(images, max(size // 2, 4) if _embeds(config) else 8), dataset.image_size)
    if not model.get("weights"):
        return new_trainer(config, data, runtime)
    with tempfile.TemporaryDirectory() as folder:
        file, outputs = Path(folder, "weights.pt"), make_task(config).count_outputs(split_data(config, data))
        torch.save(seeded_network(config, outputs).state_dict(), file)
        return new_trainer(replace(config, model=model | {"weights": str(file)}), data, runtime)


def _batches(trainer: Trainer) -> Generator[Any, None, None]:
    for epoch in count(1):
        yield from trainer.task.batches(epoch, 0)
