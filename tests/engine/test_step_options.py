"""Clipping, accumulation and selective decay, against a plain loop."""

import copy

import numpy as np
import pytest
import timm.optim
import torch
from torch import nn

from seqdraw.data.images import Split
from seqdraw.data.splits import Splits
from seqdraw.engine import algorithms
from seqdraw.engine.train import build_optimizer, build_trainer
from seqdraw.models import Embedder
from seqdraw.tasks.classification import Classification
from seqdraw.tasks.plugins import build_loss
from seqdraw.tasks.runtime import Runtime
from tests.running import planned

CPU = Runtime(torch.device("cpu"))
# Batches of 12, 12 and 5. Most labels are 0, so that some passes have no other.
LABELS = np.array([0] * 20 + [1, 1, 1, 2, 2, 3, 3, 4, 5])
PIXELS = np.random.RandomState(0).randint(256, size=(len(LABELS), 8, 8, 3), dtype=np.uint8)
COMMAND = ["dataset=demo", "dataset.image_size=8", "loss=ce", "loss.k=2", "trainer.batch_size=12", "schedule=constant"]
WEIGHTS = [0.5, 2, 1, 3, 1, 4]


def trainer_of(*overrides, runtime=CPU):
    """Its network has no batch norm, which is the one layer that sees how a batch is cut."""
    (config,) = planned(*COMMAND, "dataset.num_classes=6", *overrides)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.Tanh(), nn.Flatten(), nn.Linear(16, 6))
    task, split = Classification(config), Split(PIXELS, LABELS)
    task.setup(Splits(split, None, split, 6), model, build_loss(config, LABELS, 6, 6), runtime)
    return build_trainer(config, task, runtime)


def batches(trainer):
    return [batch for epoch in (1, 2) for batch in trainer.task.batches(epoch, 0)]


def trained(trainer):
    for batch in batches(trainer):
        trainer.train_step(batch)
    return dict(trainer.model.state_dict())


def plain_loop(trainer, criterion, clip=None):
    """Returns the weights and the sum of the losses."""
    model, total = copy.deepcopy(trainer.model), 0.0
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=1e-3)
    for batch in batches(trainer):
        images, labels = trainer.task.train.load(batch.inputs)
        loss = criterion(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
        total += loss.item()
    return dict(model.state_dict()), total


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-6), ("fp16", 2e-4)])
def test_clipping_is_torchs_also_under_the_scaler(precision, tolerance):
    trainer = trainer_of("trainer.grad_clip=0.05", runtime=Runtime(torch.device("cpu"), precision))
    trainer.scaler._init_scale = 1024.0  # So that no step overflows and is skipped.
    clipped, unclipped = (plain_loop(trainer, nn.CrossEntropyLoss(), clip)[0] for clip in (0.05, None))
    torch.testing.assert_close(trained(trainer), clipped, rtol=0, atol=tolerance)
    assert (clipped["3.bias"] - unclipped["3.bias"]).abs().max() > 0.1


@pytest.mark.parametrize("passes", [3, 6])
@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ("", {}),
        (f"loss.weight={WEIGHTS}".replace(" ", ""), {"weight": torch.tensor(WEIGHTS)}),
        ("+loss.ignore_index=0", {"ignore_index": 0}),
        ("+loss.reduction=sum loss.label_smoothing=0.1", {"reduction": "sum", "label_smoothing": 0.1}),
    ],
)
def test_accumulation_gives_the_weights_and_the_loss_of_whole_batches(passes, keys, options):
    trainer = trainer_of(f"trainer.grad_accum_steps={passes}", "trainer.grad_clip=0.5", *keys.split())
    weights, total = plain_loop(trainer, nn.CrossEntropyLoss(**options), clip=0.5)
    sizes = []
    trainer.model.register_forward_pre_hook(lambda model, inputs: sizes.append(len(inputs[0])))
    torch.testing.assert_close(trained(trainer), weights)
    assert float(trainer.totals.loss) == pytest.approx(total, rel=1e-5)
    assert sizes[: 2 * passes + 2] == [12 // passes] * 2 * passes + [3, 2]


@pytest.mark.parametrize(
    "keys", ["augment=mixup", "algorithm=sam loss.weight=balanced", "loss=elr", "loss=wswr_exact trainer.ema=0.5"]
)
def test_accumulation_changes_nothing_under_mixup_sam_a_loss_with_state_or_an_average(keys):
    outcomes = []
    for passes in (1, 3):
        trainer = trainer_of(f"trainer.grad_accum_steps={passes}", *keys.split())
        if trainer.config.algorithm:
            algorithms.attach(trainer.config, trainer.task, None, trainer.task.splits, CPU)
        weights = trained(trainer)
        outcomes.append((weights, trainer.totals.means(6, 6), trainer.average and trainer.average.tensors))
    torch.testing.assert_close(outcomes[0], outcomes[1], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("loss=triplet", "would change what the loss sees"),
        ("algorithm=coteaching noise=0.5", "works on its whole batch"),
        ("trainer.batch_size=7", "Use 3 or less"),
    ],
)
def test_accumulation_is_refused_where_it_would_change_the_step(keys, message):
    with pytest.raises(ValueError, match=message):
        planned("dataset=demo", "trainer.grad_accum_steps=4", *keys.split())


@pytest.mark.parametrize("network", ["test_vit", "test_resnet"])
def test_the_parameters_that_are_spared_from_decay_are_timms(network):
    model = timm.create_model(network)
    expected = timm.optim.create_optimizer_v2(model, "adamw", weight_decay=0.05)
    for spares in (True, False):
        (config,) = planned("optimizer=adamw", f"optimizer.decay_norms_and_biases={not spares}")
        ours, timms = (
            {parameter: group["weight_decay"] for group in optimizer.param_groups for parameter in group["params"]}
            for optimizer in (build_optimizer(config, {"model": Embedder(model, False)}, CPU), expected)
        )
        assert ours == (timms if spares else dict.fromkeys(timms, 0.05)) and set(timms.values()) == {0, 0.05}
