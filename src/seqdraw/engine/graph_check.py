"""Compares a replayed step with an eager one. As a program, it is the trial that `graph_trial.py` starts."""

import json
import sys
import traceback
from collections.abc import Generator
from contextlib import closing
from itertools import count, islice
from typing import Any

import torch
from torch import Tensor

from seqdraw.config.parsing import parse
from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData
from seqdraw.engine import hardware
from seqdraw.engine.cuda_graph import WARM_UP_STEPS, CudaGraph, Graph, GraphedStep
from seqdraw.engine.graph_trial import obstacle_in_step
from seqdraw.engine.train import build_task, build_trainer
from seqdraw.engine.trainer import Trainer
from seqdraw.runs.reading import read_data, split_data
from seqdraw.tasks.runtime import Runtime

_REPLAYS = 4
# A replay may differ from an eager step by these shares, plus some times what two eager steps differ by.
# A stale batch, rate or random stream errs by far more.
_LOSS_TOLERANCE, _UPDATE_TOLERANCE, _TIMES_EAGER = 1e-3, 0.01, 3
# But where eager steps agree no better than this, a comparison shows nothing.
_MOST_TOLERANCE = 0.25


def new_trainer(config: Config, data: ImageData, runtime: Runtime, total_steps: int = 100_000) -> Trainer:
    """By default at the start of a long run, whose warm-up has gentle rates."""
    return build_trainer(config, build_task(config, data, split_data(config, data), runtime), runtime, total_steps)


def mismatch(config: Config, data: ImageData, runtime: Runtime, graph: Graph) -> str | None:
    """Takes each step three times from one state, across the end of an epoch: twice eagerly, and through `graph`.

    None too if the step cannot be captured at all, which the run finds out for itself. cuDNN's flags stay as
    `hardware.prepare` set them, so that the kernels tried are those that the run will capture.
    """
    eager, again, graphed = trainers = [new_trainer(config, data, runtime) for _ in range(3)]
    if obstacle_in_step(graphed):
        return None
    graphed.graph = replayed = GraphedStep(graphed.update, graphed.optimizer, graph)
    with closing(_batches(eager)) as batches:
        for step, batch in enumerate(islice(batches, WARM_UP_STEPS + 2 * _REPLAYS), 1):
            before = _weights(eager)
            for trainer in trainers:
                trainer.totals.reset()
                for group in trainer.optimizer.param_groups:
                    group["lr"] *= 2 if step % 2 else 0.5  # A graph that froze the rate must show it.
                trainer.train_step(batch)
            if not _agree([trainer.totals.loss for trainer in trainers], _LOSS_TOLERANCE):
                return f"at step {step} the loss was {float(graphed.totals.loss):g}, not {float(eager.totals.loss):g}"
            if not _agree([_weights(trainer) - before for trainer in trainers], _UPDATE_TOLERANCE):
                return f"at step {step} the weights moved differently"
            with torch.no_grad():  # So that rounding does not build up.
                torch._foreach_copy_(_state(again), _state(eager))
                torch._foreach_copy_(_state(graphed), _state(eager))
    return None if replayed.replays else "no step was replayed"


def _agree(values: list[Tensor], tolerance: float) -> bool:
    eager, again, graphed = values
    allowed = tolerance * eager.norm() + _TIMES_EAGER * (again - eager).norm()
    return bool((graphed - eager).norm() <= allowed.minimum(_MOST_TOLERANCE * eager.norm()))


def _batches(trainer: Trainer) -> Generator[Any, None, None]:
    start = max(0, trainer.task.steps_per_epoch - WARM_UP_STEPS - _REPLAYS)
    for epoch in count(1):
        yield from trainer.task.batches(epoch, start if epoch == 1 else 0)


def _parameters(trainer: Trainer) -> list[Tensor]:
    return [parameter for group in trainer.optimizer.param_groups for parameter in group["params"]]


def _weights(trainer: Trainer) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in _parameters(trainer)])


def _state(trainer: Trainer) -> list[Tensor]:
    parameters, state = _parameters(trainer), trainer.optimizer.state
    moments = [value for parameter in parameters for value in state[parameter].values() if isinstance(value, Tensor)]
    return [*parameters, *moments, *(buffer for part in trainer.task.parts.values() for buffer in part.buffers())]


def _main() -> None:
    """Its last line of output says why it failed."""
    try:
        request = json.load(sys.stdin)
        config = parse(request["config"])
        runtime = Runtime(torch.device(request["device"]), request["precision"], request["compile"])
        hardware.prepare(runtime)
        failure = mismatch(config, read_data(config), runtime, CudaGraph(runtime.device))
    except Exception as error:  # A driver can fail in any way.
        traceback.print_exc()
        failure = f"{type(error).__name__}: {error}".splitlines()[0]
    print(failure or "", flush=True)
    raise SystemExit(bool(failure))


if __name__ == "__main__":
    _main()
