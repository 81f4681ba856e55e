import json
from itertools import product
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from seqdraw.losses import ExactWSWRLoss
from seqdraw.losses.wswr.exact import cpu, loss, portable
from tests.losses.oracles import enumerated_loss, two_level_loss, value_and_gradient

CASES = json.loads(Path(__file__).with_name("wswr_reference.json").read_text())["cases"]


def assert_within(value, gradient, true_value, true_gradient, tolerance=1e-4, name=""):
    assert ((value.cpu() - true_value).abs() <= tolerance * true_value.clamp_min(1)).all(), name
    assert (gradient.cpu() - true_gradient).abs().max() <= tolerance, name


def check_reference(compute, cases=CASES, dtype=torch.float32, tolerance=1e-4):
    for case in cases:
        got = compute(torch.tensor([case["logits"]], dtype=dtype), torch.tensor([case["label"]]), case["k"])
        truth = (torch.tensor([case[key]], dtype=torch.float64) for key in ("value", "grad"))
        assert_within(*got, *truth, tolerance, case["name"])


def two_level_cases(classes, k, highs=(-1, 1)):
    """Rows that strain the quadrature and the power sums, with their true values and gradients."""
    rows, values, gradients = [], [], []
    for extra, lead, label in product(highs, (0.0, 2.0, 4.0, 5.0, 7.0, 12.0), (-8.0, 1.0, 5.0)):
        count = min(k + extra, classes - 2)
        sizes = torch.tensor([1, count, classes - 1 - count])
        levels = torch.tensor([label, lead, 0.0], dtype=torch.float64, requires_grad=True)
        value = two_level_loss(levels[0], levels[1], count, levels[2], classes - 1 - count, k)
        rows.append(levels.detach().float().repeat_interleave(sizes))
        values.append(value.detach())
        gradients.append((torch.autograd.grad(value, levels)[0] / sizes).repeat_interleave(sizes))
    return torch.stack(rows), torch.stack(values), torch.stack(gradients)


def through_module(backend, device="cpu"):
    def compute(logits, target, k):
        module = ExactWSWRLoss(k, backend=backend, reduction="none")
        return value_and_gradient(module, logits.to(device), target.to(device))

    return compute


@pytest.fixture(params=["kernel", "torch"])
def compute(request, device):
    return through_module(
        {"cpu": "numba", "cuda": "triton"}[device.type] if request.param == "kernel" else "torch", device
    )


def test_matches_the_reference_values(compute):
    check_reference(compute)


def test_fp64_matches_the_reference_values_to_1e_9():
    check_reference(through_module("auto"), dtype=torch.float64, tolerance=1e-9)


@pytest.mark.parametrize(
    ("classes", "k"),
    [
        (5, 2),
        (7, 3),
        (11, 5),
        (21, 5),
        (23, 5),
        (20_000, 5),
        (31, 15),
        (47, 20),
        (53, 50),
        (160, 50),
        (1000, 50),
        (500, 120),
    ],
)
def test_matches_the_recursion_for_two_levels(compute, classes, k):
    logits, *truth = two_level_cases(classes, k)
    assert_within(*compute(logits, torch.zeros(len(logits), dtype=torch.long), k), *truth)


def test_the_kernel_holds_where_power_sums_are_off():
    logits, *truth = two_level_cases(400, 310, highs=[-1])
    assert_within(*cpu.loss_and_gradient(logits, torch.zeros(len(logits), dtype=torch.long), 310), *truth)


@given(st.lists(st.floats(-60, 60, width=32), min_size=2, max_size=6), st.data())
def test_agrees_with_enumeration(values, data):
    label, k = data.draw(st.integers(0, len(values) - 1)), data.draw(st.integers(1, min(4, len(values))))
    logits = torch.tensor(values)
    truth = value_and_gradient(lambda s, y: enumerated_loss(s, y, k), logits.double(), label)
    for implementation in (cpu, portable):
        assert_within(*implementation.loss_and_gradient(logits[None], torch.tensor([label]), k), *truth)


@given(st.integers(2, 300), st.integers(1, 60), st.sampled_from([0.01, 1, 3, 10, 100]), st.integers(0, 2**31))
def test_the_kernel_agrees_with_fp64_and_falls_with_k(classes, k, scale, seed):
    torch.manual_seed(seed)
    logits, target, k = scale * torch.randn(3, classes), torch.randint(classes, (3,)), min(k, classes - 1)
    value, gradient = cpu.loss_and_gradient(logits, target, k)
    assert_within(value, gradient, *portable.loss_and_gradient(logits.double(), target, k))
    assert (cpu.loss_and_gradient(logits, target, k + 1)[0] <= value + 1e-4 * value.clamp_min(1)).all()


@pytest.mark.parametrize("p_k", [None, [0.5, 0, 0.2, 0.3]])
def test_passes_gradcheck(p_k):
    logits = (2 * torch.randn(3, 7, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.gradcheck(ExactWSWRLoss(4, p_k, reduction="none"), (logits, torch.tensor([0, 3, 6])))


def test_k_one_equals_cross_entropy():
    logits, target = 5 * torch.randn(16, 40), torch.randint(40, (16,))
    truth = value_and_gradient(lambda s, y: F.cross_entropy(s, y, reduction="none"), logits.double(), target)
    for compute in (through_module("auto"), cpu.loss_and_gradient, portable.loss_and_gradient):
        assert_within(*compute(logits, target, 1), *truth, tolerance=1e-5)


def test_p_k_mixes_probabilities():
    logits, p_k = 2 * torch.randn(6), [0.5, 0, 0.2, 0.3]

    def mixture(s, y):
        return -sum(p * (-enumerated_loss(s, y, j + 1)).exp() for j, p in enumerate(p_k)).log()

    got = value_and_gradient(ExactWSWRLoss(4, p_k), logits, torch.tensor(2))
    assert_within(*got, *value_and_gradient(mixture, logits.double(), 2))


def test_threads_change_no_bit_and_keep_their_count():
    logits, target = torch.randn(301, 100), torch.randint(100, (301,))
    alone = cpu.loss_and_gradient(logits, target, 20)
    torch.set_num_threads(3)
    try:
        torch.testing.assert_close(cpu.loss_and_gradient(logits, target, 20), alone, rtol=0, atol=0)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)
    assert torch.tensor(1e-40) * 2 > 0, "the kernel left denormals switched off"


def test_the_kernel_never_reads_a_stray_target():
    value, _ = cpu.loss_and_gradient(torch.randn(3, 9), torch.tensor([10**12, -(10**12), 1]), 3)
    assert value.isnan().tolist() == [True, True, False]


@pytest.mark.parametrize("broken", [lambda s, y, k: (s[:, 0], s), lambda s, y, k: 1 / 0])
def test_auto_falls_back_with_a_warning(monkeypatch, broken):
    monkeypatch.setattr(cpu, "loss_and_gradient", broken)
    monkeypatch.setattr(loss.BACKENDS, "_chosen", {})
    with pytest.warns(RuntimeWarning, match="numba kernel is unusable"):
        check_reference(through_module("auto"), CASES[20:24])
