"""The one training loop, with the step in it."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from tqdm import tqdm

from seqdraw.config.schema import Config
from seqdraw.engine import distributed, scoring
from seqdraw.engine.batch_waits import BatchWaits, reads_files
from seqdraw.engine.signals import DeferredSignals
from seqdraw.engine.totals import EpochTotals, finite
from seqdraw.engine.weights import EarlyStopping, WeightAverage
from seqdraw.errors import UserError
from seqdraw.runs.objective import chosen_metric
from seqdraw.runs.records import Recorder
from seqdraw.streams import derive_seed
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task

_TIMER = 1  # Asks for a checkpoint only. Below every signal's number, so that a signal wins.


class Trainer:
    def __init__(
        self,
        config: Config,
        task: Task,
        optimizer: Optimizer,
        schedule: LRScheduler,
        runtime: Runtime,
        total_steps: int,
    ) -> None:
        self.config, self.task, self.optimizer, self.schedule = config, task, optimizer, schedule
        self.runtime, self.total_steps, self.model = runtime, total_steps, task.parts["model"]
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        task.gradient_scaler = self.scaler
        self.totals = EpochTotals(self.model, runtime)
        decay = config.trainer.ema
        self.average = WeightAverage(self.model, decay, config.trainer.ema_warmup) if decay else None
        self.stopping = EarlyStopping(config)
        self.graph: Callable[[Any], None] | None = None  # replays `update`, if there is one
        self.step, self.seconds, self._last_rate = 0, 0.0, 0.0
        self.history: list[dict[str, Any]] = []
        self._signals, self._saved_at = DeferredSignals(), time.monotonic()
        self._started = 0.0  # when the clock of the training steps last started
        _create_momentum(optimizer)

    def fit(self, recorder: Recorder) -> None:
        task, epochs = self.task, self.config.trainer.epochs
        first = self.history[-1]["epoch"] + 1 if self.history else int(not task.evaluates_untrained)
        if self.runtime.is_main:
            scoring.warn_if_too_rare_to_stop(self.config.trainer)
        waits = BatchWaits(reads_files(recorder.run), self.runtime.workers)
        with self._signals, self._progress_bar() as bar:
            for epoch in range(first, epochs + 1):
                if self.stopping.is_out_of_patience(self.history):
                    break
                bar.set_description(f"epoch {epoch}/{epochs}", refresh=False)
                if epoch:
                    self._started = time.perf_counter()
                    with closing(task.batches(epoch, self.step - (epoch - 1) * task.steps_per_epoch)) as batches:
                        for batch in self._one_epoch(waits.timed(batches), epoch):
                            self.train_step(batch)
                            self._between_steps(recorder)
                            bar.update()
                    self._stop_clock()
                scores = self._end_epoch(epoch)
                if scores:
                    bar.set_postfix(dict(list(scores.items())[:2]), refresh=False)
                recorder.end_epoch(self.history, waits.summary())
                self._answer(self._request(), recorder)
            self._keep_final_weights()
            self._save(recorder)
            signal = distributed.largest(self._signals.pending)
            if signal:
                self._signals.deliver(signal, self.runtime.is_main)
        waits.report()

    def _one_epoch(self, batches: Iterable[Any], epoch: int) -> Iterator[Any]:
        """The schedule, the logged means and resuming all rest on `steps_per_epoch`."""
        steps, count = self.task.steps_per_epoch, self.step - (epoch - 1) * self.task.steps_per_epoch
        for batch in batches:
            count += 1
            if count > steps:
                break
            yield batch
        if count != steps:
            found = "more" if count > steps else count
            raise UserError(
                f"{type(self.task).__name__}.batches gave {found} batches in epoch {epoch}, where steps_per_epoch is "
                f"{steps}. Make the two agree, and leave out the first `start` batches."
            )

    def train_step(self, batch: Any) -> None:
        """Nothing in a step waits for the device."""
        self._seed_step()
        if self.task.progress is not None:
            self.task.progress.fill_(self.step / self.total_steps)
        if self.graph is None:
            self.update(batch)
        else:
            self.graph(batch)
        if self.average:
            self.average.update(self.step)
        self._step_schedule()
        self.step += 1

    def update(self, batch: Any) -> None:
        """The device's half of a step, which a CUDA graph captures. Only tensors may change in it, in place."""
        self.totals.before_step()
        terms = self._backward(batch) if self.config.trainer.grad_accum_steps == 1 else self._accumulate(batch)
        if self.config.trainer.grad_clip:
            self.scaler.unscale_(self.optimizer)
            parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
            torch.nn.utils.clip_grad_norm_(parameters, self.config.trainer.grad_clip)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.totals.add(terms)

    def _backward(self, batch: Any, share: Tensor | None = None) -> dict[str, Tensor]:
        terms = self.totals.as_terms(self.task.loss(batch))
        if share is not None:
            terms = {name: share * term for name, term in terms.items()}
        self.scaler.scale(terms["loss"]).backward()
        return terms

    def _accumulate(self, batch: Any) -> dict[str, Tensor]:
        """Adds up the gradients and the terms of the batch's passes, which gives those of the whole batch."""
        passes = [self._backward(part, share) for part, share in self.task.passes(batch)]
        return {name: torch.stack([terms[name].mean() for terms in passes]).sum() for name in passes[0]}

    def _seed_step(self) -> None:
        """Losses, samplers and dropout draw from the default generator, which so needs no saving."""
        seed, device = derive_seed(self.config.seed, "step", self.step, self.runtime.rank), self.runtime.device
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)

    def _step_schedule(self) -> None:
        self._last_rate = self.optimizer.param_groups[0]["lr"]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*`lr_scheduler.step")  # torch cannot see a replayed or restored step.
            self.schedule.step()

    def _between_steps(self, recorder: Recorder) -> None:
        tracked = self.task.after_step(self.step, self.total_steps)
        if tracked:
            self.totals.note(tracked)
            recorder.tracker.log(tracked | {"epoch": self.step / self.task.steps_per_epoch})
        request = self._request()
        if request:
            self._stop_clock()
            self._answer(request, recorder)
            self._started = time.perf_counter()

    def _end_epoch(self, epoch: int) -> dict[str, float]:
        """Adds the epoch to the history, and returns its scores if it has any."""
        trainer = self.config.trainer
        record: dict[str, Any] = {"epoch": epoch, "step": self.step}
        if epoch:
            self.totals.note(self.task.after_epoch(epoch))
            record |= self.totals.means(self.step, self.task.steps_per_epoch) | {"lr": self._last_rate}
        self.totals.reset()
        self.history.append(record)
        if not scoring.is_scored(trainer, epoch):
            return {}
        self.task.may_estimate = scoring.is_for_curves_only(trainer, epoch)
        with self.average.in_place() if self.average else nullcontext():
            scores = finite(self.task.evaluate())
            record |= scores
            self.stopping.keep_if_best(self.history, self.model)
        if epoch:
            chosen_metric("objective", self.config.objective, record)  # A wrong name is refused now, not after the run.
        return scores

    def _keep_final_weights(self) -> None:
        """The model ends as the one whose scores are the result."""
        if self.stopping.best_weights:
            self.model.load_state_dict(self.stopping.best_weights)
            self.stopping.best_weights = None
        elif self.average:
            self.average.swap()
        if self.average:
            self.average.restart()

    def outcome(self, status: str, error: str | None = None) -> dict[str, Any]:
        """The trainer's part of `result.json`."""
        final = self.stopping.final_record(self.history) if status == "finished" else {}
        not_metrics = ("epoch", "step", "lr", *self.totals.names)
        return {
            "status": status,
            "error": error,
            "metrics": {name: value for name, value in final.items() if name not in not_metrics},
            "train_loss": final.get("train_loss"),
            "epoch": final.get("epoch"),
            "steps": self.step,
            "steps_per_second": self.step / self.seconds if self.seconds else None,
        }

    def _request(self) -> int:
        """A signal's number or the timer's, if any rank wants a checkpoint."""
        is_due = time.monotonic() - self._saved_at >= 60 * self.config.trainer.checkpoint_minutes
        return distributed.largest(self._signals.pending or (_TIMER if is_due else 0))

    def _answer(self, request: int, recorder: Recorder) -> None:
        if request:
            self._save(recorder)
        if request > _TIMER:
            self._signals.deliver(request, self.runtime.is_main)

    def _save(self, recorder: Recorder) -> None:
        progress = {"step": self.step, "history": self.history, "seconds": self.seconds} | self.totals.state(self.step)
        state: dict[str, Any] = {name: part.state_dict() for name, part in self.task.parts.items()}
        state |= {"optimizer": self.optimizer.state_dict(), "scaler": self.scaler.state_dict(), "progress": progress}
        if self.stopping.best_weights:
            state["best_model"] = self.stopping.best_weights
        if self.average:
            state["average"] = self.average.tensors
        distributed.from_main(lambda: recorder.folder.save_checkpoint(state))
        self._saved_at = time.monotonic()

    def restore(self, state: dict[str, Any] | None) -> None:
        if state is None:
            return
        for name, part in self.task.parts.items():
            part.load_state_dict(state[name])
        progress = state["progress"]
        self.step, self.history, self.seconds = progress["step"], progress["history"], progress["seconds"]
        self.totals.load(progress)
        # The groups' options belong to this device and this torch; the config has already set them.
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]["state"]})
        if state["scaler"]:  # Empty unless it was saved in fp16.
            self.scaler.load_state_dict(state["scaler"])
        for _ in range(self.step):  # So that no schedule needs saving.
            self._step_schedule()
        self.stopping.best_weights = state.get("best_model")
        if self.average:
            self.average.load(state["average"])

    def _stop_clock(self) -> None:
        self.totals.wait_for_device()
        self.seconds += time.perf_counter() - self._started

    def _progress_bar(self) -> "tqdm[Any]":
        return tqdm(
            total=self.total_steps,
            initial=self.step,
            unit="step",
            dynamic_ncols=True,
            disable=not self.runtime.is_main,
            mininterval=0.2 if sys.stderr.isatty() else 30,
            maxinterval=60,
        )


def _create_momentum(optimizer: Optimizer) -> None:
    """Fused SGD leaves its buffers unset if the scaler skips the very first step."""
    for group in optimizer.param_groups:
        if isinstance(optimizer, torch.optim.SGD) and group["momentum"]:
            for parameter in group["params"]:
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
