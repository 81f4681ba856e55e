"""Decides whether a run's step becomes a CUDA graph.

A capture that fails can leave CUDA unusable in its process, so the first one is tried in a child.
"""

import hashlib
import json
import logging
import os
import subprocess
import sys
from contextlib import ExitStack, closing
from itertools import chain, count, islice
from pathlib import Path

import torch
from torch import Tensor

from seqdraw.data.images import ImageData
from seqdraw.engine import assembly, hardware, provenance
from seqdraw.engine.graph import WARM_UP_STEPS, CudaGraph, Graph
from seqdraw.engine.identity import settings
from seqdraw.engine.optimization import Optimization
from seqdraw.engine.parsing import parse
from seqdraw.engine.schema import Config, as_tree
from seqdraw.engine.stepping import Stepper
from seqdraw.errors import UserError
from seqdraw.files import writing
from seqdraw.locks import lock
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task

log = logging.getLogger(__name__)
_SECONDS = 600
_REPLAYS = 4
# Atomic sums reorder between launches. A stale batch, rate or random stream errs by far more.
_LOSS_TOLERANCE, _UPDATE_TOLERANCE = 1e-3, 0.05
# A trial's verdict holds whatever these are.
_IRRELEVANT = ("seed", "tag", "noise.rate", "noise.kind", "trainer.epochs", "trainer.eval_every", "optimizer.lr")


def graph_for(config: Config, task: Task, optimization: Optimization, runtime: Runtime) -> Graph | None:
    """`trainer.graph=true` needs no trial, and refuses to go on without a graph. Off a GPU there is none."""
    if config.trainer.graph == "false" or runtime.device.type != "cuda":
        return None
    reason = obstacle(task, optimization, runtime)
    if reason and config.trainer.graph == "true":
        raise UserError(f"trainer.graph=true cannot be met: {reason}. Use trainer.graph=auto.")
    if config.trainer.graph == "auto" and (reason := reason or remembered_trial(config, runtime)):
        log.info("No CUDA graph: %s.", reason)
        return None
    return CudaGraph(runtime.device)


def obstacle(task: Task, optimization: Optimization, runtime: Runtime) -> str | None:
    if runtime.world_size > 1:
        return "the run has several devices"
    if runtime.compile:
        return "trainer.compile makes graphs of its own"
    return task.uncapturable or (None if optimization.is_fused else "the optimiser has no fused form")


def remembered_trial(config: Config, runtime: Runtime) -> str | None:
    """Why the trial failed, or None. Only a pass is remembered: a failure may have been a full GPU."""
    relevant = {key: value for key, value in settings(config).items() if key not in _IRRELEVANT}
    machine = [hardware.device_name(runtime.device), torch.__version__, runtime.precision, config.loss.get("backend")]
    key = hashlib.sha256(json.dumps([relevant, machine, provenance.run_digest(config)]).encode()).hexdigest()[:16]
    passed = Path(config.cache_dir).expanduser() / "graph-trials" / key
    if passed.exists():
        return None
    with writing(passed, "cache_dir"):
        passed.parent.mkdir(parents=True, exist_ok=True)
        with lock(passed.with_suffix(".lock")):
            if not (failure := None if passed.exists() else trial_in_child(config, runtime)):
                passed.touch()
    return failure


def trial_in_child(config: Config, runtime: Runtime) -> str | None:
    log.info("Trying the step as a CUDA graph, once for this GPU and these settings.")
    request = json.dumps({"config": as_tree(config), "device": str(runtime.device), "precision": runtime.precision})
    try:
        done = subprocess.run(
            [sys.executable, "-m", __name__],
            input=request,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
            timeout=_SECONDS,
            start_new_session=True,  # A signal for the run is not the trial's business.
        )
    except subprocess.TimeoutExpired:
        return f"its trial had not ended after {_SECONDS} seconds"
    if done.returncode == 0:
        return None
    said = done.stdout.strip().splitlines()
    return f"its trial failed ({said[-1] if said else f'exit status {done.returncode}'})"


def mismatch(config: Config, data: ImageData, runtime: Runtime, graph: Graph) -> str | None:
    """Takes each step twice from one state, eagerly and through `graph`, across the end of an epoch."""
    eager, graphed = steppers = [new_stepper(config, data, runtime, used) for used in (None, graph)]
    eager.fixed = None
    steps = WARM_UP_STEPS + 2 * _REPLAYS
    with ExitStack() as stack:
        start = max(0, eager.task.steps_per_epoch - WARM_UP_STEPS - _REPLAYS)
        epochs = (stack.enter_context(closing(eager.task.batches(e, start * (e == 1)))) for e in count(1))
        for step, batch in enumerate(islice(chain.from_iterable(epochs), steps), 1):
            before = _weights(eager)
            for stepper in steppers:
                stepper.loss_sum.zero_()
                for group in stepper.optimization.optimizer.param_groups:
                    group["lr"] *= 0.5 + step % 2 * 1.5  # A graph that froze the rate must show it.
                stepper.take(batch)
            if not torch.allclose(graphed.loss_sum, eager.loss_sum, rtol=_LOSS_TOLERANCE):
                return f"at step {step} the loss was {float(graphed.loss_sum):g}, not {float(eager.loss_sum):g}"
            after = _weights(eager)
            if not (_weights(graphed) - after).norm() <= _UPDATE_TOLERANCE * (after - before).norm():
                return f"at step {step} the weights moved differently"
            with torch.no_grad():  # So that rounding does not build up.
                torch._foreach_copy_(_state(graphed), _state(eager))
    return None if graphed.fixed and graphed.fixed.replays else "no step was replayed"


def new_stepper(
    config: Config, data: ImageData, runtime: Runtime, graph: Graph | None, total_steps: int = 100_000
) -> Stepper:
    """By default at the start of a long run, whose warm-up has gentle rates."""
    task = assembly.build_task(config, data, runtime)
    optimization = assembly.optimization_of(config, task.parts, total_steps, runtime)
    return Stepper(task, optimization, runtime, config.seed, graph)


def _parameters(stepper: Stepper) -> list[Tensor]:
    return [parameter for group in stepper.optimization.optimizer.param_groups for parameter in group["params"]]


def _weights(stepper: Stepper) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in _parameters(stepper)])


def _state(stepper: Stepper) -> list[Tensor]:
    parameters, state = _parameters(stepper), stepper.optimization.optimizer.state
    moments = [value for parameter in parameters for value in state[parameter].values() if isinstance(value, Tensor)]
    return [*parameters, *moments, *stepper.task.parts["model"].buffers()]


def _main() -> None:
    """Its last line of output says why it failed."""
    try:
        request = json.load(sys.stdin)
        config, runtime = parse(request["config"]), Runtime(torch.device(request["device"]), request["precision"])
        hardware.prepare(runtime.device)
        failure = mismatch(config, assembly.read_data(config), runtime, CudaGraph(runtime.device))
    except Exception as error:  # A driver can fail in any way.
        failure = f"{type(error).__name__}: {error}".splitlines()[0]
    print(failure or "", flush=True)
    raise SystemExit(bool(failure))


if __name__ == "__main__":
    _main()
