"""Spreads a sweep over this machine's GPUs. Hydra's joblib launcher keeps the queue; each run takes a free slot."""

import hashlib
import logging
import os
import pickle
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import cloudpickle
from filelock import Timeout
from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn
from hydra_plugins.hydra_joblib_launcher.joblib_launcher import JoblibLauncher
from omegaconf import DictConfig

from seqdraw.cluster.child import Call, Child, Outcome, RunLost
from seqdraw.cluster.gpus import has_mps, visible_gpus, warn_of_taking_turns
from seqdraw.cluster.sweep import Sweep
from seqdraw.engine.signals import STOPPING, DeferredSignals, Stopped
from seqdraw.locks import lock

log = logging.getLogger(__name__)


def launch(sweep: Sweep, runs_per_gpu: int, job_overrides: Sequence[Sequence[str]], first: int) -> Sequence[JobReturn]:
    """After a signal, raises `Stopped` once every run under way has saved."""
    from seqdraw.cluster.snapshot import snapshot

    gpus = visible_gpus()
    # The GPUs take turns in this list, so that few runs spread out before any two share.
    slots = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] * runs_per_gpu or [{}] * runs_per_gpu
    if gpus:
        log.info(
            "Runs: %d. GPUs: %s, with up to %d at a time on each.", len(job_overrides), ",".join(gpus), runs_per_gpu
        )
        if runs_per_gpu > 1 and not has_mps():
            warn_of_taking_turns(runs_per_gpu)
    else:
        log.warning("torch sees no GPU, so the runs share the CPU, %d at a time (runs_per_gpu).", runs_per_gpu)

    with tempfile.TemporaryDirectory(prefix="seqdraw-") as temporary:
        composed: Any = _Composed(Path(temporary))
        for overrides in job_overrides:
            composed.add(overrides, sweep.compose(overrides))
        task = _InSlot(
            cloudpickle.dumps(sweep.task), snapshot(sweep.make_folder()), slots, Path(temporary), os.getpid()
        )
        joblib = JoblibLauncher(
            n_jobs=min(len(slots), len(job_overrides)),
            batch_size=1,
            # A new object each time, or joblib would reuse workers that have an earlier call's environment.
            initializer=partial(_leave_signals_to_the_launcher),
        )
        context = replace(sweep.context, config_loader=composed)
        joblib.setup(hydra_context=context, task_function=task, config=sweep.config)
        with DeferredSignals(lambda number: task.stop_request.touch()) as signals:
            try:
                returns = joblib.launch(job_overrides, first)
            except Exception:
                if not signals.pending:  # A signal ends a worker that is still starting, and joblib complains.
                    raise
        if signals.pending:
            raise Stopped(signals.pending)
        return returns


def _leave_signals_to_the_launcher() -> None:
    """If a worker died of Ctrl-C, joblib would kill every run before it had saved."""
    for number in STOPPING:
        signal.signal(number, signal.SIG_IGN)


@dataclass(frozen=True)
class _Composed:
    """Stands in for Hydra's config loader, with the configs as they were when the sweep began."""

    folder: Path

    def add(self, overrides: Sequence[str], config: DictConfig) -> None:
        self._path(overrides).write_bytes(cloudpickle.dumps(config))

    def load_sweep_config(self, master: DictConfig, overrides: Sequence[str]) -> DictConfig:
        return pickle.loads(self._path(overrides).read_bytes())

    def _path(self, overrides: Sequence[str]) -> Path:
        return self.folder / hashlib.sha256(repr(list(overrides)).encode()).hexdigest()


@dataclass(frozen=True)
class _InSlot:
    """What a joblib worker calls. The run goes in a child, since joblib gives up on a sweep when a worker dies."""

    pickled_task: bytes
    snapshot: Path
    slots: list[dict[str, str]]
    folder: Path
    launcher_pid: int

    @property
    def stop_request(self) -> Path:
        return self.folder / "stop"

    def __call__(self, config: DictConfig) -> Any:
        if self._must_stop():
            raise RunLost("The sweep was stopped before this run began.")
        number = HydraConfig.get().job.num
        call = Call.of(partial(_run, self.pickled_task, config, Singleton.get_state()), self.snapshot)
        outcome = Outcome(self.folder / f"run{number}")
        with self._free_slot() as slot:
            child = Child(call, outcome, slot | {"SEQDRAW_RUNS_SHARING_CPUS": str(len(self.slots))}, f"[{number}]")
            try:
                while child.running and not self._must_stop():
                    time.sleep(0.1)
                child.send(signal.SIGTERM)  # Not SIGINT: the terminal may have sent one, and a second does not wait.
                while child.running:
                    time.sleep(0.1)
            finally:
                child.close()
        return outcome.get()

    def _must_stop(self) -> bool:
        return self.stop_request.exists() or self.launcher_pid not in (os.getpid(), os.getppid())

    @contextmanager
    def _free_slot(self) -> Iterator[dict[str, str]]:
        """There are no more workers than slots, so one is free."""
        with ExitStack() as stack:
            for index in cycle(range(len(self.slots))):
                with suppress(Timeout):
                    stack.enter_context(lock(self.folder / f"slot{index}", timeout=0))
                    break
            yield self.slots[index]


def _run(pickled_task: bytes, config: DictConfig, hydra_state: object) -> Any:
    Singleton.set_state(hydra_state)
    return pickle.loads(pickled_task)(config)
