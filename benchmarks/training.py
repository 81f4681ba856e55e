"""Whole steps, data included, on all the cores that the machine has."""

import statistics
import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.measure import Cost, Row, Setup, bounded, compare, in_fresh_process, race, timed
from benchmarks.steppers import config_for, stepper, trainer_for
from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData, Split
from seqdraw.engine import hardware
from seqdraw.runs.reading import read_data
from seqdraw.streams import stream
from seqdraw.tasks.networks import seeded_network


def _per_step(cost: Cost, steps: int) -> Cost:
    return cost._replace(seconds=cost.seconds / steps)


class _Clocked(torch.nn.Module):
    """Notes the time from a step's logits to their gradient."""

    def __init__(self, loss: torch.nn.Module) -> None:
        super().__init__()
        self.loss = loss
        self.seconds: list[float] = []

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        started = time.perf_counter()
        logits.register_hook(lambda gradient: self.seconds.append(time.perf_counter() - started))
        return self.loss(logits, target)


def _race_steps(setup: Setup, recipes: dict[str, list[str]], steps: int) -> dict[str, tuple[Cost, float]]:
    """The cost of a step with each loss, and on a CPU the seconds inside that loss."""
    configs = {name: config_for(setup, *overrides) for name, overrides in recipes.items()}
    data = read_data(configs["ce"])
    trainers = {name: trainer_for(config, data) for name, config in configs.items()}
    clocks = {name: _Clocked(trainer.task.parts["loss"]) for name, trainer in trainers.items()}
    for name, trainer in trainers.items():
        trainer.task._objective.loss = clocks[name]  # type: ignore[attr-defined]
    costs = race({name: stepper(trainer, steps) for name, trainer in trainers.items()}, setup)
    return {name: (_per_step(cost, steps), statistics.median(clocks[name].seconds)) for name, cost in costs.items()}


def steps(setup: Setup) -> Iterator[Row]:
    on_gpu = setup.device.type == "cuda"
    recipes = {"ce": ["loss=ce"], **{f"wswr_exact, k = {k}": ["loss=wswr_exact", f"loss.k={k}"] for k in (5, 50)}}
    recipes |= {"wswr, k = 50": ["loss=wswr", "loss.k=50"], "wswr, m = 10,000": ["loss=wswr", "loss.m=10000"]}
    gpu_targets = {"wswr, k = 50": 0.8, "wswr, m = 10,000": 0.5}
    costs = in_fresh_process(_race_steps, setup, recipes, 100 if on_gpu else 1)
    for name, (cost, inside) in list(costs.items())[1:]:
        target = 0.97 if "exact" in name else gpu_targets[name] if on_gpu else None
        yield compare(f"ResNet-18 step with {name}", cost, "the same with ce", costs["ce"][0], target)
        # On a shared CPU whole steps differ by more than the target allows, whatever the loss.
        if setup.device.type == "cpu":
            yield bounded("the same: the loss's share of its step", 100 * inside / cost.seconds, "%", target and 3)


class _Pictures(Dataset[Any]):
    """What torchvision's CIFAR100 does."""

    def __init__(self, split: Split, config: Config) -> None:
        self.images, self.labels = np.asarray(split.images), split.labels
        augment = [transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip(), transforms.RandomRotation(15)]
        normalize = transforms.Normalize(config.dataset.mean, config.dataset.std)
        self.transform = transforms.Compose([*augment, transforms.ToTensor(), normalize])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Any:
        return self.transform(Image.fromarray(self.images[index])), self.labels[index]


def _plain_stepper(config: Config, data: ImageData, device: torch.device, steps: int) -> Callable[[], None]:
    model = seeded_network(config, 100).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=1e-3)
    torch.backends.cudnn.benchmark = True
    workers, pinned = hardware.default_workers(device), device.type == "cuda"
    loader = DataLoader(
        _Pictures(data.train, config), 128, True, num_workers=workers, pin_memory=pinned, multiprocessing_context="fork"
    )
    batches = (batch for _ in count() for batch in loader)

    def take_steps() -> None:
        for _ in range(steps):
            images, labels = next(batches)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device)).backward()
            optimizer.step()

    return take_steps


def _time_training(setup: Setup, overrides: list[str], plain: bool, steps: int) -> Cost:
    config = config_for(setup, "loss=wswr_exact", *overrides)
    data = read_data(config)
    take_steps = (
        _plain_stepper(config, data, setup.device, steps) if plain else stepper(trainer_for(config, data), steps)
    )
    return _per_step(race({"": take_steps}, setup, rounds=3)[""], steps)


def training(setup: Setup) -> Iterator[Row]:
    on_gpu, bf16 = setup.device.type == "cuda", hardware.choose_precision("auto", setup.device) == "bf16"
    images = "CIFAR-100" if setup.data_dir else "demo images"
    for model, steps, fp32_target in (("small_cnn", 15, 1.2), ("resnet18", 1, 1.0)):
        steps, overrides = 200 if on_gpu else steps, [f"model={model}"]
        ours, plain = (in_fresh_process(_time_training, setup, overrides, peer, steps) for peer in (False, True))
        target = 3 if on_gpu else 1.8 if bf16 else fp32_target
        yield compare(f"training {model} on {images}", ours, "a plain fp32 loop", plain, target)


def averaging(setup: Setup) -> Iterator[Row]:
    costs = in_fresh_process(_race_averaging, setup)
    yield compare("small_cnn step with trainer.ema", costs["0.99"], "the same without", costs["null"])


def _race_averaging(setup: Setup) -> dict[str, Cost]:
    configs = {decay: config_for(setup, "model=small_cnn", f"trainer.ema={decay}") for decay in ("null", "0.99")}
    data = read_data(configs["null"])
    costs = race({decay: stepper(trainer_for(config, data), 10) for decay, config in configs.items()}, setup)
    return {decay: _per_step(cost, 10) for decay, cost in costs.items()}


def asr(setup: Setup) -> Iterator[Row]:
    model, size = ("resnet50", 224) if setup.device.type == "cuda" else ("resnet18", 64)
    costs = in_fresh_process(_race_samplers, setup, model, size)
    yield compare(f"30 ASR steps and an update, {model} at {size} px", costs[0], "semihard", costs[1], 0.88)


def _race_samplers(setup: Setup, model: str, size: int) -> list[Cost]:
    """CUB's counts: batches of 112, and 900 validation images every 30 steps. The pixels are noise."""
    labels = np.arange(5864) % 100
    train = Split(stream(0).randint(0, 256, (len(labels), size, size, 3), np.uint8), labels)
    data = ImageData(train, Split(np.asarray(train.images)[:200], labels[:200] + 100), 200)
    shared = [
        "dataset=cub",
        f"model={model}",
        "model.weights=null",
        "model.stem=imagenet",
        f"dataset.image_size={size}",
    ]
    steppers = [
        stepper(trainer_for(config_for(setup, *shared, f"sampler={name}"), data), 1) for name in ("asr_ppo", "semihard")
    ]
    # Step by step in turn, so that a drift in the machine's speed falls on both alike.
    rounds = [[timed(one, setup.device).seconds for one in steppers] for _ in range(35)][5:]
    return [Cost(30 * statistics.mean(seconds), None) for seconds in zip(*rounds, strict=True)]
