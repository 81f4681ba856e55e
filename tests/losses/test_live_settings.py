"""A setting that is changed on a built loss acts as if the loss had been built with it."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from seqdraw import losses

LOGITS = 3 * torch.randn(16, 12, generator=torch.Generator().manual_seed(0))
TARGET = torch.arange(16) % 12
SHARED = {"temperature": 4.0, "q": 0.5, "label_smoothing": 0.2, "weight": torch.arange(1.0, 13), "reduction": "sum"}
OWN = {
    losses.CrossEntropyLoss: {"ignore_index": 3},
    losses.ExactWSWRLoss: {"k": 3, "p_k": (0.5, 0, 0, 0, 0.5)},
    losses.WSWRLoss: {"k": 3, "m": 7},
    losses.SmoothTopKSVMLoss: {"k": 3, "tau": 0.5, "alpha": 2.0},
    losses.RelaxedTopKLoss: {"inverse_temperature": 1.0, "p_k": (0.5, 0, 0, 0, 0.5)},
    losses.NoisedTopKLoss: {"k": 3, "epsilon": 1.0, "samples": 2},
    losses.SymmetricCrossEntropyLoss: {"alpha": 1.0, "beta": 1.0, "log_zero": -9.0},
    partial(losses.LogitAdjustedLoss, range(1, 13)): {"tau": 2.0},
}


def value_of(loss):
    torch.manual_seed(0)
    return float(loss(LOGITS, TARGET))


@pytest.mark.parametrize("build", OWN)
def test_every_setting_takes_effect(build):
    for name, value in (SHARED | OWN[build]).items():
        loss = build()
        before = value_of(loss)
        setattr(loss, name, value)
        assert value_of(loss) == value_of(build(**{name: value})) != before, name
        assert torch.equal(loss.weight, value) if name == "weight" else getattr(loss, name) == value


def test_weights_are_read_and_edited_as_in_torch_and_stay_out_of_the_repr_and_the_state():
    ours, torchs = losses.CrossEntropyLoss(weight=[1.0] * 12), torch.nn.CrossEntropyLoss(torch.ones(12))
    ours.weight[3] = torchs.weight[3] = 9
    assert value_of(ours) == pytest.approx(value_of(torchs))
    assert not ours.state_dict() and len(repr(losses.ExactWSWRLoss(weight=torch.ones(50_000)))) < 200


def test_a_bad_value_is_refused_as_it_is_set_and_a_k_without_its_weights_when_it_is_used():
    loss = losses.RelaxedTopKLoss()
    with pytest.raises(ValueError, match="temperature=0 is out of range"):
        loss.temperature = 0
    loss.k = 3
    with pytest.raises(ValueError, match="Set p_k too"):
        loss(LOGITS, TARGET)


class OwnTemperature(losses.TopKLoss):
    def __init__(self, temperature):
        super().__init__(1)
        self.temperature = temperature

    def per_sample(self, logits, target):
        return F.cross_entropy(logits / self.temperature, target, reduction="none")


class OwnWeight(losses.CrossEntropyLoss):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(3))


def test_a_subclass_applies_its_own_temperature_once_and_may_have_its_own_weight():
    loss = OwnTemperature(2.0)
    assert value_of(loss) == pytest.approx(float(F.cross_entropy(LOGITS / 2, TARGET)))
    loss.temperature, loss.label_smoothing = 3.0, torch.tensor(0.25)
    assert value_of(loss) == pytest.approx(float(F.cross_entropy(LOGITS / 3, TARGET, label_smoothing=0.25)))
    assert list(OwnWeight().state_dict()) == ["weight"] and value_of(OwnWeight()) == value_of(losses.CrossEntropyLoss())
