"""GPU code on a CPU: a step on the meta device fails if it waits for a value or mixes devices."""

from contextlib import closing
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from seqdraw.engine.train import build_trainer
from seqdraw.losses.wswr.exact import portable
from seqdraw.losses.wswr.sampled.estimates import estimate
from seqdraw.tasks.runtime import Runtime
from tests.running import TINY, assert_same_ending, only_run, planned, task_of, train

META = torch.device("meta")
RECIPES = [
    *([f"loss={name}"] for name in ("ce", "svm", "bitonic", "neuralsort", "softsort", "wswr", "wswr_exact")),
    *([f"loss={name}"] for name in ("wswr_bounded", "gce", "sce", "elr", "logit_adjusted", "noised_topk")),
    ["loss=wswr", "trainer.ema=0.9"],
    ["loss=triplet", "sampler=semihard", "trainer.ema=0.9", "augment=affine"],
    ["loss=wswr_bounded", "loss.temperature=3", "loss.label_smoothing=0.1"],
    ["loss=triplet", "sampler=asr_ppo"],
    ["loss=margin", "sampler=distance"],
    ["loss=contrastive", "sampler=semihard"],
    ["loss=triplet", "sampler=soft_hard"],
    ["loss=margin", "sampler=asr_ppo", "sampler.average=true"],
    ["loss=contrastive", "sampler=semihard", "sampler.average=true"],
]


class OnlyOnTheDevice(TorchDispatchMode):
    """Refuses any CPU tensor but a scalar, so copies to the device too, and any CPU generator."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **(keywords or {}))
        for value in tree_leaves((arguments, keywords, result)):
            on_host = isinstance(value, torch.Tensor) and value.device.type == "cpu" and value.numel() > 1
            assert not on_host and not isinstance(value, torch.Generator), operation
        return result


def trainer_on(runtime, *overrides):
    (config,) = planned(*TINY, *overrides)
    return build_trainer(config, task_of(config, runtime), runtime)


@pytest.mark.parametrize(
    "fault",
    [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: x[torch.arange(2)], lambda x: torch.ones(3).to(META)],
)
def test_the_check_catches_what_it_should(fault):
    with pytest.raises((RuntimeError, AssertionError, NotImplementedError)), OnlyOnTheDevice():
        fault(torch.ones(3, device=META))


@pytest.mark.parametrize("recipe", RECIPES, ids=" ".join)
def test_a_step_stays_on_the_device_data_included(recipe):
    trainer = trainer_on(Runtime(META), *recipe)
    with closing(trainer.task.batches(1, 0)) as batches:
        trainer.train_step(next(batches))  # Copies the epoch's indices and the constants, once.
        with OnlyOnTheDevice():
            trainer.train_step(next(batches))
    assert trainer.step == 2


def test_the_portable_losses_stay_on_the_device():
    logits, target = torch.empty(8, 30, device=META), torch.empty(8, dtype=torch.long, device=META)
    portable.constants(5, torch.float32, META)
    with OnlyOnTheDevice():
        results = [portable.loss_and_gradient(logits, target, 5)]
        for learnable in (True, False):
            uniforms = torch.rand(8, 10, 4, device=META)
            results.append(estimate(logits, target, uniforms, learnable, "unbiased", "auto"))
    assert all(gradient.shape == logits.shape for _, gradient in results)


def two_steps(trainer):
    with closing(trainer.task.batches(1, 0)) as batches:
        for _ in range(2):
            trainer.train_step(next(batches))
    return trainer.task.parts["model"].state_dict()


@pytest.mark.integration
@pytest.mark.parametrize("recipe", [["loss=wswr"], ["loss=margin"], ["loss=elr"]], ids=" ".join)
def test_compiling_takes_model_and_loss_whole(recipe, monkeypatch):
    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    eager, compiled = (two_steps(trainer_on(Runtime(torch.device("cpu"), compile=on), *recipe)) for on in (False, True))
    torch.testing.assert_close(compiled, eager)


@pytest.mark.integration
def test_a_compiled_sweep_outlasts_the_limit_on_recompiling(tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    small = [*TINY, "trainer.epochs=1", "dataset.fraction=0.1", "trainer.compile=true"]
    with torch._dynamo.config.patch(recompile_limit=1):
        assert train(tmp_path, "-m", *small, "loss=ce,svm") == 0


@pytest.mark.integration
def test_an_epochs_short_last_batch_is_not_compiled(tmp_path, monkeypatch):
    sizes = []

    def backend(graph, inputs):
        sizes.extend(len(one) for one in inputs if one.dtype == torch.int64 and one.ndim == 1 and len(one) <= 17)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    arguments = [*TINY, "loss=ce", "dataset.fraction=0.2", "trainer.batch_size=17"]
    assert (
        train(tmp_path / "compiled", *arguments, "trainer.compile=true") == train(tmp_path / "plain", *arguments) == 0
    )
    assert len(task_of(planned(*arguments)[0]).splits.train) % 17 and sizes == [17, 17]
    assert_same_ending(only_run(tmp_path / "compiled"), only_run(tmp_path / "plain"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_compiled_kernels_give_the_eager_result_on_a_gpu():
    gpu = torch.device("cuda", 0)
    eager, compiled = (two_steps(trainer_on(Runtime(gpu, compile=on), "loss=wswr_exact")) for on in (False, True))
    torch.testing.assert_close(compiled, eager, rtol=1e-2, atol=1e-3)


def test_a_strided_convolution_on_one_pixel_has_the_right_gradient_in_bf16():
    runtime, layer = Runtime(torch.device("cpu"), "bf16"), torch.nn.Conv2d(192, 96, 3, 2, 1, bias=False)
    memory = torch.full((24, 1, 1, 192), torch.nan, dtype=torch.bfloat16)  # What a read out of bounds would find.
    maps = memory[8:16].normal_().permute(0, 3, 1, 2)
    with runtime.autocast():
        runtime.place(layer)(maps).sum().backward()
    expected = torch.zeros(96, 192, 3, 3)
    expected[:, :, 1, 1] = maps.float().sum(0).flatten()
    torch.testing.assert_close(layer.weight.grad, expected, rtol=0.02, atol=0.02)
