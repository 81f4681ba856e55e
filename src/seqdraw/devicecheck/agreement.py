"""Compares what the device computes with what the CPU does. Each check returns what is wrong, or None."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.config.composer import Composer
from seqdraw.config.instantiate import instantiate, without
from seqdraw.config.overrides import Point
from seqdraw.config.schema import Config
from seqdraw.engine import hardware
from seqdraw.engine.cuda_graph import CudaGraph
from seqdraw.engine.graph_check import mismatch
from seqdraw.engine.graph_trial import trial_in_child
from seqdraw.engine.train import build_task, build_trainer
from seqdraw.errors import UserError
from seqdraw.metrics import retrieval_metrics
from seqdraw.runs.completion import complete
from seqdraw.runs.reading import read_data, split_data
from seqdraw.tasks import plugins
from seqdraw.tasks.runtime import Runtime

Check = Callable[[], str | None]
CPU = torch.device("cpu")
_SMALL = {"dataset": "demo", "model.width": "8", "dataset.max_classes": "16", "trainer.batch_size": "32"}
_KERNELS = {"cpu": "numba", "cuda": "triton"}
# Arguments that send a loss down another path.
_OTHER_PATHS = {"m": 10_000, "label_smoothing": 0.1}
# Relative to the CPU's result in fp64.
_ROUNDING = 1e-3
_STEP_ROUNDING = {"fp32": 0.001, "fp16": 0.02, "bf16": 0.05}


def checks(composer: Composer, runtime: Runtime) -> Iterator[tuple[str, Check]]:
    """For every option in the configs whose library is installed, so a user's own are checked too."""

    def composed(point: Point) -> Config:
        return complete(composer.compose(point).config)

    device = runtime.device
    if device.type == "cuda":  # First, because a GPU in exclusive mode admits no child once this process has it.
        yield "graph", partial(trial_in_child, composed({"dataset": "demo", "model": "resnet18"}), runtime)
    hardware.prepare(runtime)
    by_loss = {name: composed(_SMALL | {"loss": name}) for name in composer.options("loss")}
    by_loss = {name: config for name, config in by_loss.items() if find_spec(config.loss["_target_"].partition(".")[0])}
    for name, config in by_loss.items():
        yield from _loss_checks(name, config, device)
    metric_loss = next(name for name, config in by_loss.items() if config.sampler)
    for name in composer.options("sampler"):
        sampler = composed(_SMALL | {"loss": metric_loss, "sampler": name}).sampler
        if sampler:
            yield f"sampler {name}", partial(_agrees, partial(_draws, sampler), device)
    yield "retrieval metrics", partial(_agrees, _metrics, device)
    for precision in dict.fromkeys(["fp32", "fp16", runtime.precision]):
        yield f"precision {precision}", partial(_steps_agree, by_loss["ce"], Runtime(device, precision))
    for name, config in by_loss.items():
        yield f"graph with {name}", partial(_replays_agree, config, runtime)


def _loss_checks(name: str, config: Config, device: torch.device) -> Iterator[tuple[str, Check]]:
    def check_with(**changes: Any) -> Check:
        return partial(_agrees, partial(_logit_loss, replace(config, loss=config.loss | changes)), device)

    if "dimensions" in config.task:
        yield f"loss {name}", partial(_agrees, partial(_metric_loss, config), device)
        return
    if "k" in config.loss and not config.loss.get("p_k"):
        yield from ((f"loss {name}, k={k}", check_with(k=k)) for k in (5, 50))
    else:
        yield f"loss {name}", check_with()
    for key, value in _OTHER_PATHS.items():
        if key in config.loss:
            yield f"loss {name}, {key}={value}", check_with(**{key: value})
    kernel = _KERNELS.get(device.type)
    if kernel and "backend" in config.loss and _accepts(replace(config, loss=config.loss | {"backend": kernel})):
        yield f"kernel {kernel} of {name}", check_with(backend=kernel)


def _accepts(config: Config) -> bool:
    try:
        plugins.build_loss(config, np.arange(100), 100, 100)
    except UserError:
        return False
    return True


def _loss_value(config: Config, classes: int, outputs: Tensor, labels: Tensor, *triplets: Any) -> Tensor:
    with torch.random.fork_rng([]):  # A loss's own parameters must start alike on every device.
        torch.default_generator.manual_seed(0)
        loss = plugins.build_loss(config, labels.cpu().numpy(), classes, outputs.shape[1]).to(outputs.device)
    offered = {"index": torch.arange(len(labels), device=labels.device), "progress": outputs.new_full((), 0.5)}
    value = loss(outputs, labels, *triplets, **{name: offered[name] for name in plugins.asked_for(loss)})
    return _with_gradient(value["loss"] if isinstance(value, dict) else value, outputs)


def _agrees(compute: Callable[[torch.device, torch.dtype], Tensor], device: torch.device) -> str | None:
    """A random result may differ by twice as much as two of the CPU's own do."""

    def seeded(seed: int, where: torch.device, dtype: torch.dtype) -> Tensor:
        torch.manual_seed(seed)
        return compute(where, dtype).detach().cpu().double()

    expected, other = (seeded(seed, CPU, torch.float64) for seed in (0, 1))
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # That of a kernel which falls back.
        error = float((seeded(2, device, torch.float32) - expected).norm() / expected.norm())
    allowed = _ROUNDING + 2 * float((other - expected).norm() / expected.norm())
    return None if error <= allowed else f"off by {error:.2g} of the CPU's result, where {allowed:.2g} is allowed"


def _fixed_normal(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def _with_gradient(value: Tensor, of: Tensor) -> Tensor:
    """Scaled alike, so that neither hides the other's error."""
    (gradient,) = torch.autograd.grad(value, of)
    return torch.cat([value[None], len(of) ** 0.5 * gradient.flatten()])


def _logit_loss(config: Config, device: torch.device, dtype: torch.dtype) -> Tensor:
    if dtype == torch.float64 and "backend" in config.loss:
        config = replace(config, loss=config.loss | {"backend": "torch"})
    logits = (3 * _fixed_normal(128, 100)).to(device, dtype).requires_grad_()
    return _loss_value(config, 100, logits, torch.arange(128, device=device) % 100)


def _embeddings(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Few dimensions, for distances of all sizes."""
    labels = torch.arange(64) % 8
    points = F.normalize(_fixed_normal(64, 4) + 0.5 * _fixed_normal(9, 4)[1:][labels])
    return points.to(device, dtype).requires_grad_(), labels.to(device)


def _metric_loss(config: Config, device: torch.device, dtype: torch.dtype) -> Tensor:
    anchors = torch.arange(64, device=device)
    triplets = [(anchors, anchors.roll(8), anchors.roll(1))] if config.sampler else []
    return _loss_value(config, 8, *_embeddings(device, dtype), *triplets)


def _draws(options: dict[str, object], device: torch.device, dtype: torch.dtype) -> Tensor:
    """How often each image is each anchor's negative."""
    sampler, batch = instantiate("sampler", without(options, ["average"])), _embeddings(device, dtype)
    return torch.stack([F.one_hot(sampler.draw(*batch).negatives, 64) for _ in range(400)]).sum(0)


def _metrics(device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.tensor(list(retrieval_metrics(*_embeddings(device, dtype)).values()))


def _steps_agree(config: Config, runtime: Runtime) -> str | None:
    def losses(where: Runtime, in_fp64: bool) -> Tensor:
        data, sums = read_data(config), []
        task = build_task(config, data, split_data(config, data), where)
        if in_fp64:
            task.parts["model"].double().register_forward_pre_hook(lambda _, inputs: inputs[0].double())
        trainer = build_trainer(config, task, where, total_steps=4)
        with closing(task.batches(1, 0)) as batches:
            for batch in islice(batches, 3):
                trainer.train_step(batch)
                sums.append(float(trainer.totals.loss))
        return torch.tensor(sums)

    found, expected = losses(runtime, in_fp64=False), losses(Runtime(CPU), in_fp64=True)
    agrees = torch.allclose(found, expected, rtol=_STEP_ROUNDING[runtime.precision])
    return None if agrees else f"three steps gave the summed losses {found.tolist()}, not {expected.tolist()}"


class _Rerun:
    """Stands in for a graph off a GPU, where only the step's fixed buffers can be checked."""

    def warm_up(self, step: Callable[[], None]) -> None:
        step()

    def capture(self, step: Callable[[], None]) -> None:
        self._step = step

    def replay(self) -> None:
        self._step()


def _replays_agree(config: Config, runtime: Runtime) -> str | None:
    graph = CudaGraph(runtime.device) if runtime.device.type == "cuda" else _Rerun()
    return mismatch(config, read_data(config), runtime, graph)


def start(device_name: str) -> Runtime:
    device = hardware.choose_device(device_name)
    return Runtime(device, hardware.choose_precision("auto", device))
