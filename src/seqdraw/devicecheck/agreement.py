"""Compares what the device computes with what the CPU does. Each check returns what is wrong, or None."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

from seqdraw.cli.composer import Composer
from seqdraw.engine import assembly, hardware
from seqdraw.engine.components import build
from seqdraw.engine.graph import CudaGraph
from seqdraw.engine.graph_trial import mismatch, new_stepper, trial_in_child
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError
from seqdraw.metrics import retrieval_metrics
from seqdraw.tasks.runtime import Runtime

Check = Callable[[], str | None]
CPU = torch.device("cpu")
_SMALL = {"dataset": "demo", "model.width": "8", "dataset.max_classes": "16", "trainer.batch_size": "32"}
_KERNELS = {"cpu": "numba", "cuda": "triton"}
# Arguments that send a loss down another path.
_OTHER_PATHS = {"m": 10_000, "label_smoothing": 0.1}
# Relative to the CPU's result in fp64 or, for whole steps, in fp32.
_ROUNDING = 1e-3
_STEP_ROUNDING = {"fp32": 0.01, "fp16": 0.02, "bf16": 0.05}


def checks(composer: Composer, runtime: Runtime) -> Iterator[tuple[str, Check]]:
    """For every option in the configs, so a user's own are checked too."""
    device = runtime.device
    by_loss = {name: composer.compose(_SMALL | {"loss": name})[0] for name in composer.options("loss")}
    for name, config in by_loss.items():
        if config.sampler:
            yield f"loss {name}", partial(_agrees, partial(_triplet_loss, config.loss), device)
            continue
        for k in (5, 50) if "k" in config.loss and not config.loss.get("p_k") else (None,):
            options = config.loss | ({"k": k} if k else {})
            yield f"loss {name}" + f", k={k}" * bool(k), partial(_agrees, partial(_logit_loss, options), device)
        for key, value in _OTHER_PATHS.items():
            if key in config.loss:
                options = config.loss | {key: value}
                yield f"loss {name}, {key}={value}", partial(_agrees, partial(_logit_loss, options), device)
        if (kernel := _KERNELS.get(device.type)) and _accepts(options := config.loss | {"backend": kernel}):
            yield f"kernel {kernel} of {name}", partial(_agrees, partial(_logit_loss, options), device)
    metric_loss = next(name for name, config in by_loss.items() if config.sampler)
    for name in composer.options("sampler"):
        if sampler := composer.compose(_SMALL | {"loss": metric_loss, "sampler": name})[0].sampler:
            yield f"sampler {name}", partial(_agrees, partial(_draws, sampler), device)
    yield "retrieval metrics", partial(_agrees, _metrics, device)
    plain = composer.compose(_SMALL | {"loss": "ce"})[0]
    for precision in dict.fromkeys(["fp32", "fp16", runtime.precision]):
        yield f"precision {precision}", partial(_steps_agree, plain, Runtime(device, precision))
    if device.type == "cuda":
        resnet = composer.compose({"dataset": "demo", "model": "resnet18"})[0]
        yield "graph", partial(trial_in_child, resnet, runtime)
    for name, config in by_loss.items():
        yield f"graph with {name}", partial(_replays_agree, config, runtime)


def _accepts(options: dict[str, object]) -> bool:
    try:
        build("loss", options, num_classes=100)
    except UserError:
        return False
    return True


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


def _logit_loss(options: dict[str, object], device: torch.device, dtype: torch.dtype) -> Tensor:
    if dtype == torch.float64 and "backend" in options:
        options = options | {"backend": "torch"}
    logits = (3 * _fixed_normal(128, 100)).to(device, dtype).requires_grad_()
    loss = build("loss", options, num_classes=100).to(device)
    return _with_gradient(loss(logits, torch.arange(128, device=device) % 100), logits)


def _embeddings(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Few dimensions, for distances of all sizes."""
    labels = torch.arange(64) % 8
    points = F.normalize(_fixed_normal(64, 4) + 0.5 * _fixed_normal(9, 4)[1:][labels])
    return points.to(device, dtype).requires_grad_(), labels.to(device)


def _triplet_loss(options: dict[str, object], device: torch.device, dtype: torch.dtype) -> Tensor:
    points, labels = _embeddings(device, dtype)
    anchors = torch.arange(64, device=device)
    loss = build("loss", options, num_classes=8).to(device)
    return _with_gradient(loss(points, labels, (anchors, anchors.roll(8), anchors.roll(1))), points)


def _draws(options: dict[str, object], device: torch.device, dtype: torch.dtype) -> Tensor:
    """How often each image is each anchor's negative."""
    sampler, batch = build("sampler", options), _embeddings(device, dtype)
    return torch.stack([F.one_hot(sampler.draw(*batch).negatives, 64) for _ in range(400)]).sum(0)


def _metrics(device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.tensor(list(retrieval_metrics(*_embeddings(device, dtype)).values()))


def _steps_agree(config: Config, runtime: Runtime) -> str | None:
    def losses(where: Runtime) -> Tensor:
        stepper, sums = new_stepper(config, assembly.read_data(config), where, None, total_steps=4), []
        with closing(stepper.task.batches(1, 0)) as batches:
            for batch in islice(batches, 3):
                stepper.take(batch)
                sums.append(float(stepper.loss_sum))
        return torch.tensor(sums)

    found, expected = losses(runtime), losses(Runtime(CPU))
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
    return mismatch(config, assembly.read_data(config), runtime, graph)


def start(device_name: str) -> Runtime:
    device = hardware.choose_device(device_name)
    hardware.prepare(device)
    return Runtime(device, hardware.choose_precision("auto", device))
