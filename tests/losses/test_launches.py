"""Off the CPU a loss launches few operations, and a CUDA graph can record them."""

from functools import partial

import pytest
import torch

from benchmarks.launches import CLASSES, Launches, build, launches, second_call
from seqdraw.losses import CrossEntropyLoss, ExactWSWRLoss, RelaxedTopKLoss, SmoothTopKSVMLoss, WSWRLoss

LOSSES = {
    "ce": CrossEntropyLoss,
    "svm": SmoothTopKSVMLoss,
    **{sorter: partial(RelaxedTopKLoss, sorter) for sorter in ("softsort", "neuralsort", "bitonic")},
    "exact": partial(ExactWSWRLoss, p_k=[0.5, 0, 0, 0, 0.5]),
    "sampled": WSWRLoss,
    "deterministic": partial(WSWRLoss, reward="deterministic", baseline="unbiased"),
}


@pytest.mark.parametrize(
    ("name", "limit"), [("wswr", 150), ("svm", 150), ("softsort", 150), ("neuralsort", 150), ("bitonic", 800)]
)
def test_the_count_is_within_its_limit_and_does_not_grow_with_k(name, limit):
    few, many = (len(second_call(build(name, k)).operations) for k in (5, 50))
    assert 30 < few == many <= limit


def test_the_count_sees_inside_a_custom_operator_and_skips_only_views():
    assert second_call(WSWRLoss()).operations.count("aten.rand.default") == 1
    with torch.inference_mode(), Launches() as counted:  # Composite operations arrive whole, as in an operator.
        torch.empty(2, 3, device="meta").T.reshape(-1).double()[1:]
    assert counted.operations == ["aten.empty.memory_format", "aten.clone.default", "aten._to_copy.default"]
    with Launches() as counted:
        torch.ones(3).to("meta")
    assert "aten._to_copy.default" in counted.on_host


def test_the_benchmark_has_a_row_for_each_loss_and_k(monkeypatch):
    monkeypatch.setattr("benchmarks.launches.LIMITS", {"softsort": 10})
    assert [(row["work"], row["met"]) for row in launches(None)] == [
        ("softsort (128, 100, 5)", False),
        ("softsort (128, 100, 50)", False),
    ]


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("targets", ["labels", "smoothed labels", "probabilities"])
def test_after_the_first_call_nothing_waits_for_the_host_or_comes_from_it(name, targets):
    smoothing = 0.0 if targets == "labels" else 0.1
    loss = LOSSES[name](temperature=2, q=0.5, weight=torch.rand(CLASSES), label_smoothing=smoothing)
    assert second_call(loss, soft_targets=targets == "probabilities").on_host == []


def test_weights_that_stay_on_the_host_are_copied_again_only_after_a_change():
    loss, logits = LOSSES["ce"](weight=torch.rand(CLASSES)), torch.empty(2, CLASSES, device="meta")
    first = loss._class_weights(logits)
    assert loss._class_weights(logits) is first
    loss.weight[0] = 0
    second = loss._class_weights(logits)
    loss.weight = torch.rand(CLASSES)
    assert second is not first and loss._class_weights(logits) is not second
