from functools import cache

import pytest

from seqdraw.runs.completion import follows_a_paper
from seqdraw.runs.name import settings
from tests.running import TINY, planned, python, task_of


@cache
def composed(overrides=""):
    (config,) = planned(*overrides.split())
    return settings(config)


@pytest.mark.parametrize(
    "overrides",
    [
        *(f"loss={name}" for name in ("ce", "svm", "bitonic", "neuralsort", "softsort", "wswr_exact")),
        "loss=wswr loss.m=7 loss.k=3 noise=0.35 seed=9 tag=again trainer.eval_every=4",
        "dataset=imagenet loss=svm dataset.fraction=0.05",
        *(f"dataset=cub sampler={name}" for name in ("asr_reinforce", "asr_frozen", "asr_random", "random")),
        "dataset=cub trainer.epochs=150 sampler.init=random",
        "dataset=cars sampler=semihard loss=margin",
        "dataset=cars sampler=distance loss=contrastive",
        "dataset=sop",
    ],
)
def test_the_built_in_configs_have_the_papers_settings(overrides):
    assert follows_a_paper(composed(overrides))


@pytest.mark.parametrize(
    ("overrides", "changes"),
    [
        ("", {"optimizer.lr": 0.05}),
        ("", {"trainer.mixup": 0.2}),
        ("", {"noise.kind": "symmetric"}),
        ("", {"dataset.fraction": 0.5}),
        ("", {"dataset.name": "mine"}),
        ("", {"model.frozen": True}),
        ("", {"loss.baseline": "none"}),
        ("", {"loss.temperature": 4}),
        ("", {"loss._target_": "mine.Loss"}),
        ("", {"loss.name": "mine", "trainer.epochs": 3}),
        ("dataset=imagenet loss=svm dataset.fraction=0.05", {"loss.tau": 1}),
        ("loss=bitonic", {"loss.inverse_temperature": 0.0625}),
        ("dataset=sop", {"sampler.interval": 30}),
        ("dataset=sop", {"trainer.epochs": 150}),
        ("loss=triplet", {}),
        ("", {"trainer.ema": 0.99}),
        ("", {"loss.reduction": "sum"}),
        ("dataset=sop", {"sampler.ppo": "replay"}),
    ],
)
def test_any_other_setting_leaves_the_recipe(overrides, changes):
    assert not follows_a_paper(composed(overrides) | changes)


def test_a_setting_that_was_removed_leaves_the_recipe():
    assert not follows_a_paper({key: value for key, value in composed().items() if key != "optimizer.momentum"})


@pytest.mark.parametrize(("loss", "value"), [("softsort", 0.0625), ("neuralsort", 0.0625), ("bitonic", 0.5)])
def test_a_relaxed_sorts_temperature_may_be_typed(loss, value):
    from seqdraw.losses import RelaxedTopKLoss

    assert follows_a_paper(composed(f"loss={loss}") | {"loss.inverse_temperature": value})
    assert RelaxedTopKLoss(k=5, sorter=loss).inverse_temperature == value


def test_a_users_own_method_with_the_papers_settings_is_the_papers():
    assert follows_a_paper(composed() | {"loss.name": "mine", "loss._target_": "mine.Loss", "loss.width": 2})
    assert follows_a_paper(composed("dataset=sop") | {"sampler.name": "mine", "sampler.interval": 1})


def test_it_needs_neither_torch_nor_hydra():
    assert python("import sys, seqdraw.papers.recipes; print({'torch', 'hydra'} & set(sys.modules))") == "set()\n"


def test_the_papers_padding_and_rotation_are_settings_that_act():
    assert not follows_a_paper(composed() | {"augment.degrees": 0})
    task = task_of(*planned(*TINY, "loss=ce", "augment.padding=0", "augment.degrees=0"))
    inputs = next(task.batches(1, 0)).inputs
    augmented, plain = task.train.load(inputs)[0], task.train.load(inputs._replace(uniforms=None))[0]
    assert all(one.equal(other) or one.equal(other.flip(2)) for one, other in zip(augmented, plain, strict=True))
    with pytest.raises(ValueError, match="act only on images in an array"):
        task_of(*planned(*TINY, "loss=ce", "augment=none", "augment.degrees=5"))
