"""Steps a second of CIFAR-100's recipe: each run alone, and several that share the device, as under `runs_per_gpu`.

Each run has its own process. All of them compile at once, and then wait, so that a timing finds the machine quiet.
"""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing.connection import Connection

import numpy as np

from benchmarks.measure import Row, Setup, bounded
from benchmarks.steppers import config_for, stepper, trainer_for
from seqdraw.cluster.gpus import has_mps
from seqdraw.data.images import ImageData, Split
from seqdraw.engine import hardware
from seqdraw.engine.trainer import Trainer
from seqdraw.streams import stream

_LOSSES = ("wswr", "ce", "wswr_exact", "svm", "softsort")
_PLAIN, _COMPILED = "trainer.compile=false", "trainer.compile=true"
_OTHER_CHOICES = (
    f"{_PLAIN} trainer.graph=false",
    f"{_PLAIN} trainer.precision=fp16",
    f"{_COMPILED} trainer.precision=fp16",
    f"{_COMPILED} loss.backend=triton",
)
_ROUNDS = 3


class Worker:
    """A run in its own process, which takes steps only when it is asked to."""

    def __init__(self, make_trainer: Callable[[], Trainer], environment: Mapping[str, str]) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(make_trainer, environment, other_end))
        self._process.start()
        other_end.close()

    def close(self) -> None:
        self._process.terminate()
        self._process.join()


def _serve(make_trainer: Callable[[], Trainer], environment: Mapping[str, str], pipe: Connection) -> None:
    os.environ.update(environment)
    trainer = make_trainer()
    steps = 30 if trainer.runtime.device.type == "cuda" else 1
    take_steps = stepper(trainer, steps)
    take_steps()
    trainer.totals.wait_for_device()
    pipe.send("ready")
    while seconds := pipe.recv():
        first_step, started = trainer.step, time.perf_counter()
        while time.perf_counter() - started < seconds:
            take_steps()
            trainer.totals.wait_for_device()
        pipe.send((trainer.step - first_step) / (time.perf_counter() - started))


def speed(workers: Sequence[Worker], seconds: float) -> float:
    """The steps a second of all of them together, as the median of a few rounds."""

    def one_round() -> float:
        for worker in workers:
            worker.pipe.send(seconds / _ROUNDS)
        return sum(worker.pipe.recv() for worker in workers)

    return statistics.median(one_round() for _ in range(_ROUNDS))


def generated_trainer(setup: Setup, overrides: str) -> Trainer:
    """On noise in CIFAR-100's shape. The graph's trial is left out, since only the steps are timed."""
    pixels, labels = stream(0).randint(256, size=(50_000, 32, 32, 3), dtype=np.uint8), np.arange(50_000) % 100
    data = ImageData(Split(pixels[100:], labels[100:]), Split(pixels[:100], labels[:100]), 100)
    graph = [] if "trainer.graph" in overrides else ["trainer.graph=true"]
    return trainer_for(config_for(setup, *graph, *overrides.split()), data)


def packing(setup: Setup) -> Iterator[Row]:
    alone, packs = runs_to_time(setup)
    with ExitStack() as stack:

        def start(overrides: str, **environment: str) -> Worker:
            return stack.enter_context(closing(Worker(partial(generated_trainer, setup, overrides), environment)))

        workers = {overrides: start(overrides) for overrides in alone}
        service = "under MPS" if has_mps() else "without MPS"
        groups = {overrides: [worker] for overrides, worker in workers.items()}
        groups |= {f"{name}, {service}": [workers[one] for one in pack] for name, pack in packs.items()}
        if has_mps():  # A process that finds no pipe goes past the service.
            name, pack = next(iter(packs.items()))
            nowhere = stack.enter_context(tempfile.TemporaryDirectory())
            groups[f"{name}, without MPS"] = [start(one, CUDA_MPS_PIPE_DIRECTORY=nowhere) for one in pack]
        for worker in {worker for group in groups.values() for worker in group}:
            worker.pipe.recv()
        for name, group in groups.items():
            target = _target(setup, name, len(group))
            yield bounded(name, speed(group, setup.seconds * len(group) ** 0.5), "steps/s", at_least=target)


def runs_to_time(setup: Setup) -> tuple[list[str], dict[str, list[str]]]:
    """The overrides of each run, and the packs of those runs by name."""
    if setup.device.type != "cuda":
        pair = [f"loss={loss} model=small_cnn" for loss in _LOSSES[:2]]
        return pair, {"2 runs": pair}
    plain, compiled = ([f"loss={loss} {choice}" for loss in _LOSSES] for choice in (_PLAIN, _COMPILED))
    packs = {"3 runs": plain[:3], "5 runs": plain} | {f"{runs} compiled runs": compiled[:runs] for runs in (2, 3, 4, 5)}
    return [*plain, *compiled, *(f"loss=wswr {choice}" for choice in _OTHER_CHOICES)], packs


def _target(setup: Setup, name: str, runs: int) -> float | None:
    if "H100" not in hardware.device_name(setup.device):
        return None
    if runs == 1:
        return 500 if name in (f"loss=wswr {_COMPILED}", f"loss=wswr_exact {_COMPILED}") else None
    return 800 if name == "4 compiled runs, under MPS" else None
