"""The captured step on a CPU: a tape of its operations stands in for a CUDA graph, and is as blind to Python."""

import gc
import os
import signal
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from seqdraw.engine import cuda_graph, graph_trial
from seqdraw.engine.cuda_graph import CudaGraph, GraphedStep
from seqdraw.engine.graph_check import mismatch, new_trainer
from seqdraw.engine.trainer import Trainer
from seqdraw.errors import UserError
from seqdraw.losses import CrossEntropyLoss
from seqdraw.runs.locating import Locator
from seqdraw.runs.reading import read_data
from seqdraw.tasks.runtime import Runtime
from tests.engine.test_runs import send
from tests.running import TINY, assert_same_ending, only_run, planned, train
from tests.tiers import slow_after

CPU = Runtime(torch.device("cpu"))
SMALL = [*TINY, "dataset.image_size=8", "trainer.precision=fp32"]


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class Tape(TorchDispatchMode):
    """Replays the recorded operations on the same memory, with the numbers that Python passed at the capture."""

    def __init__(self):
        super().__init__()
        self.operations, self.originals, self.replays = [], {}, 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        for storage in (tensor.untyped_storage() for tensor in tensors_in((arguments, keywords))):
            if storage.data_ptr() not in self.originals:
                self.originals[storage.data_ptr()] = storage, storage.clone()
        given = tree_map_only(torch.Tensor, torch.Tensor.detach, (arguments, keywords or {}))
        result = operation(*arguments, **(keywords or {}))
        if operation.namespace != "profiler" and torch.Tag.inplace_view not in operation.tags:
            self.operations.append((operation, *given, [tensor.detach() for tensor in tensors_in(result)]))
        return result

    def warm_up(self, step):
        step()

    def capture(self, step):
        with torch.random.fork_rng(devices=[]), self:
            step()
        for storage, original in self.originals.values():  # A capture takes no step.
            storage.copy_(original)

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for operation, arguments, keywords, results in self.operations:
            for kept, fresh in zip(results, tensors_in(operation(*arguments, **keywords)), strict=True):
                if kept.data_ptr() != fresh.data_ptr():
                    kept.copy_(fresh)


@pytest.fixture
def tapes(monkeypatch):
    made = []
    monkeypatch.setattr(graph_trial, "passes", lambda *_: True)
    monkeypatch.setattr(graph_trial, "CudaGraph", lambda _: made.append(Tape()) or made[-1])
    return made


@pytest.mark.integration
@pytest.mark.parametrize(
    "recipe",
    slow_after(
        2,
        [
            "loss=wswr noise=0.5",
            "loss=ce loss.weight=balanced trainer.grad_accum_steps=3 trainer.grad_clip=0.5 trainer.precision=fp16",
            "loss=wswr_exact schedule=cosine optimizer=adamw",
            "loss=svm trainer.precision=fp16",
            "loss=elr noise=0.5 trainer.ema=0.9",
            "loss=margin sampler=asr_ppo sampler.interval=2 trainer.epochs=4",
        ],
    ),
)
def test_a_replayed_run_that_is_stopped_and_resumed_has_the_bits_of_a_plain_one(tmp_path, request, at_step, recipe):
    """Epochs end in a short batch, the rate moves, each step has its own draws, and the resumed run starts short."""
    arguments = [*SMALL, "trainer.epochs=3", *recipe.split()]
    assert train(tmp_path / "plain", *arguments) == 0
    tapes = request.getfixturevalue("tapes")
    at_step(9, send(signal.SIGUSR2))
    assert [train(tmp_path / "replayed", *arguments) for _ in range(2)] == [75, 0]
    assert len(tapes) == 2 and all(tape.replays > 3 for tape in tapes)
    assert_same_ending(only_run(tmp_path / "replayed"), only_run(tmp_path / "plain"))


def test_a_schedule_that_moves_the_momentum_gives_the_graph_up(tmp_path, request, capsys):
    (tmp_path / "schedule").mkdir()
    (tmp_path / "schedule" / "cycle.yaml").write_text("_target_: torch.optim.lr_scheduler.OneCycleLR\nmax_lr: 0.1\n")
    arguments = ["--config-dir", tmp_path, *SMALL, "schedule=cycle"]
    train(tmp_path / "plain", *arguments)
    request.getfixturevalue("tapes")
    train(tmp_path / "replayed", *arguments)
    assert "the schedule moves more than the rate" in capsys.readouterr().err
    assert_same_ending(only_run(tmp_path / "replayed"), only_run(tmp_path / "plain"))


class FrozenDraws(Tape):
    def replay(self):
        torch.manual_seed(0)
        super().replay()


def test_the_trial_passes_a_true_replay_and_catches_frozen_draws_and_a_frozen_rate(monkeypatch):
    (config,) = planned(*SMALL, "loss=wswr", "loss.m=2")
    data = read_data(config)
    assert mismatch(config, data, CPU, Tape()) is None
    assert "at step 4" in mismatch(config, data, CPU, FrozenDraws())
    monkeypatch.setattr(GraphedStep, "_rates_as_tensors", lambda _: nullcontext())
    assert "the weights moved differently" in mismatch(config, data, CPU, Tape())


@pytest.mark.integration
def test_a_trial_that_fails_in_its_child_gives_one_line_and_is_no_pass(tmp_path, monkeypatch):
    (config,) = planned(*SMALL, f"cache_dir={tmp_path}")
    failure = graph_trial.remembered_trial(config, CPU)  # A CPU has no CUDA graphs.
    assert failure.startswith("its trial failed (") and "Error" in failure and "\n" not in failure
    assert "Traceback" in Path(failure.rpartition("see ")[2]).read_text()
    assert not [path for path in (tmp_path / "graph-trials").iterdir() if not path.suffix]


def test_a_search_over_numbers_needs_one_trial_and_other_shapes_or_code_need_their_own(tmp_path, monkeypatch):
    trials = []
    monkeypatch.setattr(graph_trial, "_failures", {})
    monkeypatch.setattr(graph_trial, "trial_in_child", lambda *_: trials.append(1))
    alike = ("seed=0", "seed=1", "noise=0.5", "loss.temperature=3", "optimizer.weight_decay=0.2", "optimizer.lr=0.3")
    for overrides in (*alike, "loss=ce", "loss.m=7", "trainer.batch_size=16"):
        assert graph_trial.remembered_trial(planned(*SMALL, f"cache_dir={tmp_path}", overrides)[0], CPU) is None
    assert len(trials) == 4


def test_other_jobs_repeat_a_failed_trial_only_after_an_hour(tmp_path, monkeypatch):
    (config,), outcomes = planned(*SMALL, f"cache_dir={tmp_path}"), ["it broke", None]
    monkeypatch.setattr(graph_trial, "trial_in_child", lambda *_: outcomes.pop(0))

    def in_a_new_job():
        monkeypatch.setattr(graph_trial, "_failures", {})
        return graph_trial.remembered_trial(config, CPU)

    assert in_a_new_job() == "it broke"
    reason, _, file = in_a_new_job().partition(". To try again now, delete ")
    assert reason.endswith("it broke") and outcomes == [None]
    os.utime(file, (time.time() - 3700,) * 2)
    assert [in_a_new_job(), in_a_new_job()] == [None, None] and not outcomes


def test_the_trial_steps_with_the_runs_own_cudnn_flags(monkeypatch):
    (config,), cudnn, seen = planned(*SMALL, "loss=ce"), torch.backends.cudnn, set()
    monkeypatch.setattr(cudnn, "benchmark", True)
    monkeypatch.setattr(Trainer, "_seed_step", lambda _: seen.add((cudnn.benchmark, cudnn.deterministic)))
    assert mismatch(config, read_data(config), CPU, Tape()) is None
    assert seen == {(True, False)}


def test_a_failed_trial_is_a_warning(tmp_path, monkeypatch):
    (config,), said = planned(*SMALL, f"out_dir={tmp_path}"), []
    monkeypatch.setattr(graph_trial, "remembered_trial", lambda *_: "it broke")
    monkeypatch.setattr(graph_trial.log, "warning", lambda text, *values: said.append(text % values))
    assert not graph_trial.passes(Locator().run_of(config), Runtime(torch.device("cuda", 0)))
    assert said == ["No CUDA graph: it broke."]


def test_every_trial_of_a_sweep_comes_before_its_first_run(tmp_path, monkeypatch):
    finished = []
    monkeypatch.setattr(graph_trial, "try_ahead", lambda *_: finished.append(len(list(tmp_path.glob("*/run.json")))))
    assert train(tmp_path, "-m", *SMALL, "loss=ce,svm", "trainer.epochs=1") == 0
    assert finished == [0, 0]


class Annealed(CrossEntropyLoss):
    """Its parent is capturable, and it is not."""

    calls = 0

    def per_sample(self, logits, target):
        self.calls += 1
        return super().per_sample(logits, target) * (2 if self.calls >= 20 else 1)


class Marked(CrossEntropyLoss):
    capturable = True


@pytest.mark.parametrize(
    ("overrides", "changes", "reason"),
    [
        ("augment=mixup", {}, "draws on the host"),
        ("optimizer._target_=torch.optim.RMSprop", {}, "no fused form"),
        (f"loss._target_={__name__}.Annealed", {}, "Annealed, does not set capturable = True"),
        ("loss=supcon", {}, "SupConLoss, does not set capturable = True"),
        ("seed=0", {"world_size": 2}, "several devices"),
    ],
)
def test_what_cannot_be_captured_is_named(tmp_path, monkeypatch, overrides, changes, reason):
    def graph_of(*more):
        (config,) = planned(*SMALL, "loss=ce", overrides, f"out_dir={tmp_path}", *more)
        run = Locator().run_of(config)
        trainer = new_trainer(config, run.data, CPU)
        if graph_trial.passes(run, Runtime(torch.device("cuda", 0), **changes)):
            graph_trial.capture_if_possible(trainer)
        return trainer.graph

    said = []
    monkeypatch.setattr(graph_trial, "remembered_trial", lambda *_: None)
    monkeypatch.setattr(graph_trial.log, "info", lambda text, *values: said.append(text % values))
    assert graph_of() is None and len(said) == 1 and reason in said[0]
    with pytest.raises(UserError, match=reason):
        graph_of("trainer.graph=true")


def test_a_loss_that_says_so_is_captured(tmp_path, tapes):
    assert train(tmp_path, *SMALL, "loss=ce", f"loss._target_={__name__}.Marked") == 0
    assert tapes[0].replays > 3


def test_nothing_is_collected_during_a_capture_and_its_first_error_survives(monkeypatch):
    @contextmanager
    def spoilt_capture(*_, **__):
        events.append("begins")
        try:
            yield
        finally:
            raise RuntimeError("a previous error during capture")

    def step():
        events.append(f"collector on: {gc.isenabled()}")
        raise KeyError("the cause")

    events = []
    monkeypatch.setattr(cuda_graph.gc, "collect", lambda: events.append("collected"))
    monkeypatch.setattr(torch.cuda, "graph", spoilt_capture)
    for name in ("CUDAGraph", "Stream"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: None)
    with pytest.raises(KeyError, match="the cause"):
        CudaGraph(None).capture(step)
    assert events == ["collected", "begins", "collector on: False"] and gc.isenabled()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("precision", "compiled"), [("fp32", False), ("fp16", False), ("bf16", False), ("bf16", True)])
@pytest.mark.parametrize("loss", ["wswr", "wswr_exact", "margin"])
def test_a_cuda_graph_matches_eager_steps(loss, precision, compiled):
    (config,), gpu = planned(*TINY, f"loss={loss}"), torch.device("cuda", 0)
    assert mismatch(config, read_data(config), Runtime(gpu, precision, compiled), CudaGraph(gpu)) is None
