"""The one training loop."""

import copy
import sys
import time
from contextlib import closing
from typing import Any

from tqdm import tqdm

from seqdraw.engine import ranks
from seqdraw.engine.graph import Graph
from seqdraw.engine.objective import first_validation_metric, objective_of
from seqdraw.engine.optimization import Optimization
from seqdraw.engine.run_folder import RunFolder
from seqdraw.engine.schema import Config
from seqdraw.engine.signals import DeferredSignals
from seqdraw.engine.stepping import Stepper
from seqdraw.engine.tracking import Tracker
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task

_TIMER = 1  # Asks for a checkpoint only. Below every signal's number, so that a signal wins.
_CURVES_SECONDS = 120


class Trainer:
    def __init__(
        self,
        config: Config,
        task: Task,
        optimization: Optimization,
        runtime: Runtime,
        folder: RunFolder,
        graph: Graph | None = None,
    ) -> None:
        self.config, self.task, self.optimization = config, task, optimization
        self.runtime, self.folder = runtime, folder
        self.stepper = Stepper(task, optimization, runtime, config.seed, graph)
        self.tracker = Tracker()
        self.total_steps = config.trainer.epochs * task.steps_per_epoch
        self.history: list[dict[str, Any]] = []
        self.train_seconds = 0.0
        self._best_weights: dict[str, Any] | None = None
        self._signals = DeferredSignals()
        self._saved_at = self._drawn_at = time.monotonic()

    @property
    def step(self) -> int:
        return self.stepper.done

    @property
    def final_record(self) -> dict[str, Any]:
        """The last epoch's, or with `trainer.patience` that of the first epoch with the best validation score."""
        if self.config.trainer.patience is None:
            return self.history[-1]
        scored = self._scored()
        return max(scored, key=lambda record: record[first_validation_metric(scored[0])])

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
                if self._out_of_patience():
                    break
                bar.set_description(f"epoch {epoch}/{self.config.trainer.epochs}", refresh=False)
                if epoch:
                    self._train_epoch(epoch, bar)
                self._end_epoch(epoch, bar)
            if self._best_weights:
                self.task.parts["model"].load_state_dict(self._best_weights)
                self._best_weights = None
            self._save()
            if request := ranks.largest(self._signals.pending):
                self._signals.deliver(request, self.runtime.is_main)

    def train_step(self, batch: Any) -> None:
        self.stepper.take(batch)

    def _train_epoch(self, epoch: int, bar: "tqdm[Any]") -> None:
        started = time.perf_counter()
        with closing(self.task.batches(epoch, self.step - (epoch - 1) * self.task.steps_per_epoch)) as batches:
            for batch in batches:
                self.train_step(batch)
                if figures := self.task.after_step(self.step, self.total_steps):
                    self.tracker.log(figures | {"epoch": self.step / self.task.steps_per_epoch})
                bar.update()
                if request := self._request():
                    self._stop_clock(started)
                    self._answer(request)
                    started = time.perf_counter()
        self._stop_clock(started)

    def _request(self) -> int:
        """A signal's number or the timer's, if any rank wants a checkpoint."""
        due = time.monotonic() - self._saved_at >= 60 * self.config.trainer.checkpoint_minutes
        return ranks.largest(self._signals.pending or _TIMER * due)

    def _answer(self, request: int) -> None:
        self._save()
        if request != _TIMER:
            self._signals.deliver(request, self.runtime.is_main)

    def _stop_clock(self, started: float) -> None:
        self.stepper.loss_sum.item()  # Waits for the device to catch up.
        self.train_seconds += time.perf_counter() - started

    def _end_epoch(self, epoch: int, bar: "tqdm[Any]") -> None:
        record: dict[str, Any] = {"epoch": epoch, "step": self.step}
        if epoch:
            loss_sum, overflows = self.stepper.checked_totals()
            record["train_loss"] = loss_sum / max(self.task.steps_per_epoch - overflows, 1)
            record["lr"] = self.optimization.last_rate
        self.history.append(record)
        if epoch % self.config.trainer.eval_every == 0 or epoch == self.config.trainer.epochs:
            record |= (metrics := self.task.evaluate())
            bar.set_postfix(dict(list(metrics.items())[:2]), refresh=False)
            if epoch:
                objective_of(self.config.objective, record)  # A wrong name is refused now, not after the run.
            if self.config.trainer.patience is not None and self.final_record is record:
                self._best_weights = copy.deepcopy(self.task.parts["model"].state_dict())
        self.stepper.loss_sum.zero_()
        self.stepper.overflows.zero_()
        if self.runtime.is_main:
            self.folder.write_lines("metrics.jsonl", self.history)
            self.tracker.log(record)
            if time.monotonic() - self._drawn_at > _CURVES_SECONDS:
                self.draw_curves()
        if request := self._request():
            self._answer(request)

    def _scored(self) -> list[dict[str, Any]]:
        return [record for record in self.history if first_validation_metric(record)]

    def _out_of_patience(self) -> bool:
        patience, scored = self.config.trainer.patience, self._scored()
        return bool(patience and scored) and len(scored) - 1 - scored.index(self.final_record) >= (patience or 0)

    def draw_curves(self) -> None:
        if self.config.trainer.plots:
            from seqdraw.engine.curves import learning_curves

            title = self.folder.path.name + (" (synthetic data)" if self.config.dataset.synthetic else "")
            self.folder.write_figure("curves", learning_curves(self.history, title))
        self._drawn_at = time.monotonic()

    def _save(self) -> None:
        loss_sum, overflows = self.stepper.checked_totals()
        progress = {"step": self.step, "history": self.history, "seconds": self.train_seconds}
        progress |= {"loss": loss_sum, "overflows": overflows}

        def write() -> None:
            state = {name: part.state_dict() for name, part in self.task.parts.items()}
            state |= {"best_model": self._best_weights} if self._best_weights else {}
            self.folder.save_checkpoint(state | self.optimization.state_dict() | {"progress": progress})

        ranks.from_main(write)
        self._saved_at = time.monotonic()

    def restore(self) -> None:
        if (state := self.folder.load_checkpoint()) is None:
            return
        for name, part in self.task.parts.items():
            part.load_state_dict(state[name])
        progress = state["progress"]
        self.stepper.done, self.history, self.train_seconds = progress["step"], progress["history"], progress["seconds"]
        self.optimization.load_state_dict(state)
        self.optimization.advance(self.step)
        self.stepper.loss_sum.fill_(progress["loss"])
        self.stepper.overflows.fill_(progress.get("overflows", 0))
        self._best_weights = state.get("best_model")
