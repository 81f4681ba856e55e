"""From a config to the data, the task and the optimiser."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from seqdraw.data.decode import refuse_missing, without_broken
from seqdraw.data.images import ImageData, Split
from seqdraw.data.loaders import Loader, Pipeline
from seqdraw.engine import features, hardware, ranks
from seqdraw.engine.components import bound, build
from seqdraw.engine.optimization import Optimization
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError
from seqdraw.models.head import Head
from seqdraw.models.weights import is_weights_file
from seqdraw.streams import derive_seed
from seqdraw.tasks.ingredients import Ingredients, Subset
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task, TaskBuilder

# The engine reads these keys of `model` itself.
_HEAD_KEYS = ("frozen", "head_width", "head_depth", "head_components")


def start_runtime(config: Config) -> Runtime:
    rank, local_rank, world_size = ranks.place()
    device = hardware.choose_device(config.trainer.device, local_rank)
    hardware.prepare(device)
    ranks.join(device)
    if config.trainer.compile:
        torch.compiler.reset()  # Or the runs of a sweep would add up to the limit on recompiling.
    precision = hardware.choose_precision(config.trainer.precision, device)
    return Runtime(device, precision, config.trainer.compile, rank, world_size)


def reader(config: Config) -> Callable[[], ImageData]:
    dataset = config.dataset
    options = {"_target_": dataset._target_, "name": dataset.name} | dataset.arguments
    return bound("dataset", options, Path(config.data_dir).expanduser(), Path(config.cache_dir).expanduser())


def read_data(config: Config) -> ImageData:
    data = reader(config)()
    if config.dataset.skip_broken:
        data = without_broken(data, Path(config.cache_dir).expanduser(), hardware.allocated_cpus())
    refuse_missing(data)
    if len(data.train) < 2 or not len(data.test):
        raise UserError(
            f"{config.data_dir} has {len(data.train)} training and {len(data.test)} test images. Check data_dir."
        )
    return data


def task_builder(config: Config) -> TaskBuilder:
    return build("task", config.task)


def ingredients(config: Config, devices: int = 1, device: torch.device | None = None) -> Ingredients:
    dataset, augment = config.dataset, config.augment
    names = {group: getattr(config, group).get("name") for group in ("loss", "sampler", "model")}
    return Ingredients(
        seed=config.seed,
        batch_size=config.trainer.batch_size,
        devices=devices,
        names=names | {"dataset": dataset.name, "augment": augment.name},
        num_classes=dataset.num_classes,
        has_superclasses=dataset.has_superclasses,
        subset=Subset(*(getattr(dataset, field.name) for field in fields(Subset))),
        noise_kind=config.noise.kind,
        noise_rate=config.noise.rate,
        k=config.loss.get("k", 1),
        pretrained=bool(config.model.get("weights")) and not config.model["frozen"],
        loss=partial(build, "loss", config.loss),
        sampler=partial(build, "sampler", config.sampler) if config.sampler else None,
        batch_transform=partial(build, "augment.batch", augment.batch) if augment.batch else None,
        model=partial(_trained_model, config),
        loader=partial(Loader, pipeline=pipeline(config, device or torch.device("cpu"))),
    )


def pipeline(config: Config, device: torch.device) -> Pipeline:
    dataset, augment, workers = config.dataset, config.augment, config.trainer.workers
    return Pipeline(
        *(dataset.image_size, dataset.mean, dataset.std, dataset.square_test_resize, device),
        workers=hardware.default_workers(device) if workers is None else workers,
        crop_and_flip=augment.crop_and_flip,
        transform=build("augment.image", augment.image) if augment.image else None,
    )


def build_task(config: Config, data: ImageData, runtime: Runtime) -> Task:
    given = ingredients(config, runtime.world_size, runtime.device)
    if config.model["frozen"]:
        store = features.store_for(config, data, partial(build_model, config, 0), given.loader, runtime)
        model, loader, data = given.model, given.loader, features.numbered(data)

        def embedded(split: Split) -> Split:
            return Split(store.features(split.images), split.labels)  # type: ignore[arg-type]

        given = replace(
            given,
            model=lambda outputs, train: model(outputs, embedded(train)),
            loader=lambda split, **options: loader(embedded(split), **options),
        )
    task: Any = task_builder(config).build(given, data, runtime)
    if config.augment.inputs:
        rows = torch.from_numpy(task.train.split.images) if config.model["frozen"] else None
        task.augment = build("augment.inputs", config.augment.inputs, features=rows).to(runtime.device)
    return task


def steps_per_epoch(config: Config, data: ImageData) -> int:
    return task_builder(config).count_steps(ingredients(config), data)


def build_optimization(config: Config, task: Task, runtime: Runtime) -> Optimization:
    return optimization_of(config, task.parts, config.trainer.epochs * task.steps_per_epoch, runtime)


def optimization_of(config: Config, parts: dict[str, nn.Module], total_steps: int, runtime: Runtime) -> Optimization:
    options = {key: value for key, value in config.optimizer.items() if value is not None}
    make_optimizer = partial(build, "optimizer", options, fused=runtime.device.type in ("cpu", "cuda"))
    # torch's schedulers have three names for the length of the run.
    lengths = dict.fromkeys(("total_steps", "total_iters", "T_max"), total_steps)
    return Optimization(parts, make_optimizer, partial(build, "schedule", config.schedule, **lengths), runtime)


def network(config: Config, outputs: int) -> Callable[[], nn.Module]:
    options: dict[str, Any] = {key: value for key, value in config.model.items() if key not in _HEAD_KEYS}
    return bound("model", options, outputs=outputs, image_size=config.dataset.image_size)


def build_model(config: Config, outputs: int) -> nn.Module:
    torch.default_generator.manual_seed(derive_seed(config.seed, "weights"))
    return network(config, outputs)()


def _trained_model(config: Config, outputs: int, train: Split) -> nn.Module:
    if not config.model["frozen"]:
        return build_model(config, outputs)
    torch.default_generator.manual_seed(derive_seed(config.seed, "weights"))
    rows = torch.from_numpy(train.images)
    head = build_head(config, rows.shape[1], outputs)
    head.standardise_to(rows)
    return head


def build_head(config: Config, features: int, outputs: int) -> Head:
    model = config.model
    return Head(features, model["head_width"], outputs, model["head_depth"], model["head_components"])


def with_paths_from(config: Config, start: Path) -> Config:
    """For a job that Hydra has moved to another folder: paths still begin where the command was typed."""

    def anchored(path: str) -> str:
        return str(start / Path(path).expanduser())

    def if_there(value: Any) -> Any:
        """A reader's path may also start at data_dir, which comes first."""
        is_path = value and isinstance(value, str) and Path(anchored(value)).exists()
        return anchored(value) if is_path and not (Path(anchored(config.data_dir)) / value).exists() else value

    folders: dict[str, Any] = {key: anchored(getattr(config, key)) for key in ("data_dir", "out_dir", "cache_dir")}
    dataset = replace(config.dataset, arguments={key: if_there(v) for key, v in config.dataset.arguments.items()})
    weights = {"weights": anchored(file)} if (file := config.model.get("weights")) and is_weights_file(file) else {}
    return replace(config, dataset=dataset, model=config.model | weights, **folders)
