"""The one training loop."""

import math
import sys
import time
from contextlib import closing
from typing import Any

import torch
from tqdm import tqdm

from seqdraw.engine import ranks
from seqdraw.engine.optimization import Optimization, rate_factor
from seqdraw.engine.run_folder import RunFolder
from seqdraw.engine.schema import Config
from seqdraw.engine.signals import DeferredSignals
from seqdraw.engine.tracking import Tracker
from seqdraw.errors import Diverged
from seqdraw.streams import derive_seed
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task

_TIMER = 1  # Asks for a checkpoint only. Below every signal's number, so that a signal wins.
_CURVES_SECONDS = 120


class Trainer:
    def __init__(
        self, config: Config, task: Task, optimization: Optimization, runtime: Runtime, folder: RunFolder
    ) -> None:
        self.config, self.task, self.optimization, self.runtime, self.folder = (
            config,
            task,
            optimization,
            runtime,
            folder,
        )
        self.tracker = Tracker()
        self.total_steps = config.trainer.epochs * task.steps_per_epoch
        self.step = 0
        self.history: list[dict[str, Any]] = []
        self.train_seconds = 0.0
        # Stays on the device, and is the NaN flag too: it is read only before a checkpoint.
        self._epoch_loss = torch.zeros((), device=runtime.device)
        self._signals = DeferredSignals()
        self._saved_at = self._drawn_at = time.monotonic()

    def fit(self) -> None:
        first = self.history[-1]["epoch"] + 1 if self.history else int(not self.task.evaluates_untrained)
        bar = tqdm(
            total=self.total_steps,
            initial=self.step,
            unit="step",
            dynamic_ncols=True,
            disable=not self.runtime.is_main,
            mininterval=0.2 if sys.stderr.isatty() else 30,
            maxinterval=60,
        )
        with self._signals, bar:
            for epoch in range(first, self.config.trainer.epochs + 1):
                bar.set_description(f"epoch {epoch}/{self.config.trainer.epochs}", refresh=False)
                if epoch:
                    self._train_epoch(epoch, bar)
                self._end_epoch(epoch, bar)

    def train_step(self, batch: Any) -> None:
        """Nothing here waits for the device."""
        self._seed_step()
        if self.runtime.compile:
            torch.compiler.cudagraph_mark_step_begin()
        loss = self.task.loss(batch)
        self._epoch_loss += loss.detach()
        self.optimization.step(loss, rate_factor(self.config.schedule, self.step, self.total_steps))
        self.step += 1

    def _seed_step(self) -> None:
        """Losses, samplers and dropout draw from the default generator, so it needs no saving."""
        seed, device = (derive_seed(self.config.seed, "step", self.step, self.runtime.rank), self.runtime.device)
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)

    def _train_epoch(self, epoch: int, bar: "tqdm[Any]") -> None:
        started = time.perf_counter()
        with closing(self.task.batches(epoch, self.step - (epoch - 1) * self.task.steps_per_epoch)) as batches:
            for batch in batches:
                self.train_step(batch)
                if figures := self.task.after_step(self.step, self.total_steps):
                    self.tracker.log(figures | {"epoch": self.step / self.task.steps_per_epoch})
                bar.update()
                due = time.monotonic() - self._saved_at >= 60 * self.config.trainer.checkpoint_minutes
                if request := ranks.largest(self._signals.pending or _TIMER * due):
                    self._stop_clock(started)
                    self._save()
                    if request != _TIMER:
                        self._signals.deliver(request, self.runtime.is_main)
                    started = time.perf_counter()
        self._stop_clock(started)

    def _stop_clock(self, started: float) -> None:
        self._epoch_loss.item()  # Waits for the device to catch up.
        self.train_seconds += time.perf_counter() - started

    def _end_epoch(self, epoch: int, bar: "tqdm[Any]") -> None:
        record: dict[str, Any] = {"epoch": epoch, "step": self.step}
        if epoch:
            record["train_loss"] = self._checked_loss() / self.task.steps_per_epoch
            record["lr"] = self.optimization.rate(rate_factor(self.config.schedule, self.step - 1, self.total_steps))
        if epoch % self.config.trainer.eval_every == 0 or epoch == self.config.trainer.epochs:
            metrics = self.task.evaluate()
            record |= metrics
            bar.set_postfix(dict(list(metrics.items())[:2]), refresh=False)
        self.history.append(record)
        self._epoch_loss.zero_()
        self._save()
        if self.runtime.is_main:
            self.folder.write_lines("metrics.jsonl", self.history)
            self.tracker.log(record)
            if time.monotonic() - self._drawn_at > _CURVES_SECONDS:
                self.draw_curves()
        if request := ranks.largest(self._signals.pending):
            self._signals.deliver(request, self.runtime.is_main)

    def draw_curves(self) -> None:
        from seqdraw.engine.curves import learning_curves

        title = self.folder.path.name + (" (synthetic data)" if self.config.dataset.synthetic else "")
        self.folder.write_figure("curves", learning_curves(self.history, title))
        self._drawn_at = time.monotonic()

    def _checked_loss(self) -> float:
        """The epoch's summed loss so far, averaged over the ranks, if it and the weights are finite."""
        tensors = [value for value in self.task.parts["model"].state_dict().values() if value.is_floating_point()]
        poison = 0 * torch.nn.utils.get_total_norm(tensors, math.inf)
        total = float(self.runtime.sum_over_ranks(self._epoch_loss + poison)) / self.runtime.world_size
        if not math.isfinite(total):
            raise Diverged(f"the loss or the weights are not finite by step {self.step}")
        return total

    def _save(self) -> None:
        epoch_loss = self._checked_loss()
        progress = {"step": self.step, "history": self.history, "seconds": self.train_seconds, "loss": epoch_loss}

        def write() -> None:
            parts = {name: part.state_dict() for name, part in self.task.parts.items()}
            self.folder.save_checkpoint(parts | self.optimization.state_dict() | {"progress": progress})

        ranks.from_main(write)
        self._saved_at = time.monotonic()

    def restore(self) -> None:
        if (state := self.folder.load_checkpoint()) is None:
            return
        for name, part in self.task.parts.items():
            part.load_state_dict(state[name])
        self.optimization.load_state_dict(state)
        progress = state["progress"]
        self.step, self.history, self.train_seconds = (progress["step"], progress["history"], progress["seconds"])
        self._epoch_loss.fill_(progress["loss"])
