"""Which runs `trainer.compile=auto` compiles."""

from dataclasses import replace

import pytest
import torch

from seqdraw.engine import compiling, graph_trial, hardware
from seqdraw.engine.graph_check import mismatch
from seqdraw.runs.locating import Locator
from seqdraw.runs.reading import read_data
from seqdraw.tasks.classification import Classification
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import Task
from tests.running import TINY, planned

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
LONG = "trainer.epochs=50000"


@pytest.fixture
def trials(monkeypatch):
    """Whether each trial was of a compiled step. All of them pass."""
    tried = []
    monkeypatch.setattr(graph_trial, "_failures", {})
    monkeypatch.setattr(hardware, "device_name", lambda _: "a GPU")
    monkeypatch.setattr(graph_trial, "trial_in_child", lambda _, runtime: tried.append(runtime.compile))
    return tried


def run_of(folder, *overrides):
    (config,) = planned(*TINY, f"out_dir={folder}", f"cache_dir={folder}", *overrides)
    return Locator().run_of(config)


def test_a_long_run_on_a_gpu_is_compiled_and_captured_after_one_trial(tmp_path, trials):
    run = run_of(tmp_path, LONG)
    runtime = compiling.where_it_pays(run, Runtime(GPU))
    assert runtime.compile and graph_trial.passes(run, runtime) and trials == [True]


@pytest.mark.parametrize(
    ("overrides", "runtime"),
    [
        (["trainer.epochs=200"], Runtime(GPU)),
        ([LONG], Runtime(CPU)),
        ([LONG], Runtime(GPU, world_size=2)),
        ([LONG, "trainer.compile=false"], Runtime(GPU)),
        ([LONG, "trainer.graph=false"], Runtime(GPU)),
        ([LONG, "trainer.graph=true"], Runtime(GPU)),
        ([LONG, "algorithm=sam"], Runtime(GPU)),
    ],
)
def test_other_runs_are_neither_compiled_nor_tried(tmp_path, trials, overrides, runtime):
    assert not compiling.where_it_pays(run_of(tmp_path, *overrides), runtime).compile and not trials


def test_a_task_that_learns_its_length_only_in_setup_is_not_compiled(tmp_path, trials, monkeypatch):
    run = run_of(tmp_path, LONG)
    monkeypatch.setattr(Classification, "count_steps", Task.count_steps)
    assert not compiling.where_it_pays(run, Runtime(GPU)).compile


def test_a_run_that_does_not_compile_says_why_and_keeps_its_graph(tmp_path, trials, monkeypatch):
    run, said = run_of(tmp_path, LONG), []
    monkeypatch.setattr(graph_trial, "trial_in_child", lambda _, runtime: "no compiler" if runtime.compile else None)
    monkeypatch.setattr(compiling.log, "info", lambda text, *values: said.append(text % values))
    runtime = compiling.where_it_pays(run, Runtime(GPU))
    assert not runtime.compile and graph_trial.passes(run, runtime)
    assert said == ["The step is not compiled: no compiler."]


def test_a_trial_that_takes_no_step_is_no_reason_to_compile(tmp_path, trials):
    (auto,), runtime = planned(*TINY, "loss=ce", "augment=mixup", f"cache_dir={tmp_path}"), Runtime(CPU, compile=True)
    typed = replace(auto, trainer=replace(auto.trainer, compile="true"))
    assert "draws on the host" in mismatch(auto, read_data(auto), runtime, graph=None)
    assert mismatch(typed, read_data(typed), runtime, graph=None) is None
    for config in (typed, auto):
        graph_trial.remembered_trial(config, runtime)
    assert len(trials) == 2
