"""From a config to the data and the task."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from seqdraw.data.batching import BalancedBatches, in_batches
from seqdraw.data.decode import refuse_missing, without_broken
from seqdraw.data.images import ImageData, Split
from seqdraw.data.loaders import Loader, Pipeline
from seqdraw.engine import hardware, ranks
from seqdraw.engine.components import build
from seqdraw.engine.optimization import Optimization
from seqdraw.engine.schema import Config
from seqdraw.engine.selection import for_classification, for_retrieval
from seqdraw.errors import UserError
from seqdraw.models import Embedder
from seqdraw.samplers import ASRSampler
from seqdraw.streams import derive_seed
from seqdraw.tasks.classification import Classification
from seqdraw.tasks.retrieval import Retrieval
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task


def start_runtime(config: Config) -> Runtime:
    rank, local_rank, world_size = ranks.place()
    device = hardware.choose_device(config.trainer.device, local_rank)
    hardware.prepare(device)
    ranks.join(device)
    precision = hardware.choose_precision(config.trainer.precision, device)
    return Runtime(device, precision, config.trainer.compile, rank, world_size)


def read_data(config: Config) -> ImageData:
    cache_dir = Path(config.cache_dir).expanduser()
    data = build("dataset", {"_target_": config.dataset._target_}, Path(config.data_dir).expanduser(), cache_dir)
    if config.dataset.skip_broken:
        data = without_broken(data, cache_dir, hardware.allocated_cpus())
    refuse_missing(data)
    if len(data.train) < 2 or not len(data.test):
        raise UserError(
            f"{config.data_dir} has {len(data.train)} training and {len(data.test)} test images. Check data_dir."
        )
    return data


def build_task(config: Config, data: ImageData, runtime: Runtime) -> Task:
    dataset, workers = config.dataset, config.trainer.workers
    workers = hardware.default_workers(runtime.device) if workers is None else workers
    pipeline = Pipeline(
        dataset.image_size, dataset.mean, dataset.std, dataset.square_test_resize, runtime.device, workers
    )
    assemble = {"classification": _classification, "retrieval": _retrieval}[config.task["name"]]
    return assemble(config, data, partial(Loader, pipeline=pipeline), runtime)


def build_optimization(config: Config, task: Task, runtime: Runtime) -> Optimization:
    make = partial(build, "optimizer", config.optimizer, fused=runtime.device.type in ("cpu", "cuda"))
    return Optimization(task.parts, make, runtime)


def build_model(config: Config, outputs: int) -> nn.Module:
    torch.default_generator.manual_seed(derive_seed(config.seed, "weights"))
    return build("model", config.model, outputs=outputs, image_size=config.dataset.image_size)


def check_class_count(config: Config, classes: int) -> None:
    if (k := config.loss.get("k", 1)) >= classes:
        raise UserError(
            f"loss.k={k} needs more than {k} classes; {config.dataset.name} has {classes}. "
            f"Use loss.k={classes - 1} or less."
        )


def steps_per_epoch(config: Config, data: ImageData) -> int:
    """Without building the model."""
    if config.task["name"] == "classification":
        return len(in_batches(np.arange(len(for_classification(config, data).train)), config.trainer.batch_size))
    labels = for_retrieval(config, data).train.labels
    return BalancedBatches(labels, config.trainer.batch_size, config.task["images_per_class"]).steps


def _classification(config: Config, data: ImageData, loader: Callable[..., Loader], runtime: Runtime) -> Task:
    train, validation, test, classes = for_classification(config, data)
    check_class_count(config, classes)
    evaluations = {"": loader(test)} | ({"val_": loader(_enough(validation))} if config.dataset.val_fraction else {})
    loss = build("loss", config.loss, num_classes=classes).to(runtime.device)
    # Compiles and checks a kernel now: outside the timed steps, and before any CUDA graph is captured.
    loss(torch.zeros(2, classes, device=runtime.device), torch.arange(2, device=runtime.device))
    ks = sorted({1, 5, config.loss.get("k", 1)})
    model = build_model(config, classes)
    return Classification(model, loss, loader(train), evaluations, config.trainer.batch_size, ks, config.seed, runtime)


def _retrieval(config: Config, data: ImageData, loader: Callable[..., Loader], runtime: Runtime) -> Task:
    train, validation, test, classes = for_retrieval(config, data)
    options = config.task
    sampler = build("sampler", config.sampler, seed=derive_seed(config.seed, "policy"))
    if isinstance(sampler, ASRSampler):
        _enough(validation)
    # Batch norm that starts from scratch has no statistics worth keeping.
    freeze = options["freeze_batch_norm"] and bool(config.model.get("weights"))
    return Retrieval(
        Embedder(build_model(config, options["dimensions"]), freeze),
        build("loss", config.loss, num_classes=classes),
        sampler,
        loader(train),
        loader(validation, keep_decoded=True) if validation else None,
        loader(test),
        config.trainer.batch_size,
        options["images_per_class"],
        options["recall_ks"],
        config.seed,
        runtime,
    )


def _enough(validation: Split | None) -> Split:
    if not validation:
        raise UserError(
            "The classes are too small to hold validation images out of. "
            "Add images, or for retrieval set dataset.val_whole_classes=true."
        )
    return validation
