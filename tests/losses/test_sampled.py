import sys
from collections import Counter
from itertools import permutations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from seqdraw.losses import ExactWSWRLoss, WSWRLoss, devices
from seqdraw.losses.wswr.sampled import estimates, gumbel, portable
from seqdraw.losses.wswr.sampled.estimates import estimate
from seqdraw.losses.wswr.sampled.urn import fill_urn
from tests.losses.oracles import expected_printed_gradient, log_chances, value_and_gradient
from tests.running import python

BACKENDS = ["numba", "torch"]


@pytest.fixture(params=[*BACKENDS, "gumbel"])
def backend(request):
    if request.param == "gumbel":
        request.getfixturevalue("gpu_formulas")
        return "torch"
    return request.param


def relative_error(loss, logits, target):
    exact = value_and_gradient(ExactWSWRLoss(loss.k), logits, target)[1]
    return ((value_and_gradient(loss, logits, target)[1] - exact).norm(dim=1) / exact.norm(dim=1)).median()


@pytest.mark.parametrize("reward", ["learnable", "deterministic"])
@pytest.mark.parametrize("baseline", ["unbiased", "none"])
def test_the_gradient_converges_to_the_exact_one(backend, reward, baseline):
    logits = 2 * torch.randn(9, 30)
    target = logits.topk(6).indices[:, -1]
    coarse, fine = (
        relative_error(WSWRLoss(5, m, reward, baseline, backend=backend), logits, target) for m in (400, 40_000)
    )
    assert fine < 0.03
    assert fine < coarse / 5  # 1/sqrt(m) gives a tenth.


def test_the_printed_baseline_converges_to_its_own_biased_expectation(backend):
    logits, target = torch.tensor([2.0, 1.5, -0.5, 0.3, 0.0, -1.0]), torch.tensor(3)
    expected = expected_printed_gradient(logits, 3, 3)
    estimated = value_and_gradient(WSWRLoss(3, 400_000, backend=backend), logits, target)[1]
    exact = value_and_gradient(ExactWSWRLoss(3), logits, target)[1]
    assert (estimated - expected).abs().max() < 1e-3
    assert (exact - expected).abs().max() > 2e-2


def test_the_unbiased_baseline_lowers_the_error():
    logits, target = 3 * torch.randn(64, 100), torch.randint(100, (64,))
    plain, with_baseline = (relative_error(WSWRLoss(baseline=name), logits, target) for name in ("none", "unbiased"))
    assert with_baseline < 0.7 * plain


@pytest.mark.parametrize("method", ["inversion", "gumbel"])
def test_trajectories_are_draws_without_replacement(method):
    logits, k, m = torch.tensor([0.3, 1.0, -0.4, 0.8, 0.0, -0.7], dtype=torch.float64), 3, 60_000
    urn, head, _ = fill_urn(logits[None], torch.tensor([0]), k, learnable=False)
    slots = gumbel.draw(urn, m, k)[0].actions if method == "gumbel" else portable.draw(urn, torch.rand(k, 1, m))[0]
    seen = Counter(map(tuple, torch.cat([head[0], torch.arange(6)])[slots[:, 0].T].tolist()))
    orders = list(permutations(range(6), k))
    expected = [m * sum(log_chances(logits, order, range(6))).exp().item() for order in orders]
    assert chisquare([seen[order] for order in orders], expected).pvalue > 1e-3


@given(
    st.integers(2, 40),
    st.integers(1, 12),
    st.sampled_from([0.0, 1.0, 5.0, 50.0, 2000.0]),
    st.booleans(),
    st.sampled_from(["paper", "unbiased", "none"]),
    st.integers(0, 2**31),
)
def test_both_backends_agree_on_the_same_random_numbers(classes, k, scale, learnable, baseline, seed):
    torch.manual_seed(seed)
    k = min(k, classes)
    logits, target = scale * torch.randn(4, classes, dtype=torch.float64), torch.randint(classes, (4,))
    uniforms = torch.rand(4, 7, k - learnable)
    kernel, reference = (estimate(logits, target, uniforms, learnable, baseline, name) for name in BACKENDS)
    torch.testing.assert_close(kernel, reference)


@pytest.mark.parametrize("gap", [20.0, 200.0, 2000.0])
def test_a_confident_model_loses_no_digits(backend, gap):
    logits = torch.randn(1, 20)
    logits[0, 1:4] += gap * torch.tensor([1.0, 2.0, 3.0])
    got = value_and_gradient(WSWRLoss(m=50_000, baseline="unbiased", backend=backend), logits, torch.tensor([0]))
    torch.testing.assert_close(got, value_and_gradient(ExactWSWRLoss(), logits, torch.tensor([0])), atol=0.01, rtol=0)


def test_blocks_of_a_gumbel_top_k_add_up(gpu_formulas, monkeypatch):
    logits, target = 2 * torch.randn(1, 12), torch.tensor([3])

    def run():
        torch.manual_seed(1)
        return value_and_gradient(WSWRLoss(3, 100, backend="torch"), logits, target)

    whole = run()
    monkeypatch.setattr(gumbel, "BLOCK_BYTES", 6000)
    assert 1 < gumbel.block_size(1, 12, 3) < 20
    torch.testing.assert_close(run(), whole)


def test_auto_leaves_the_gumbel_top_k_for_the_kernel_past_one_block(monkeypatch):
    logits, target = 2 * torch.randn(2, 12), torch.tensor([3, 0])

    def run():
        torch.manual_seed(1)
        return value_and_gradient(WSWRLoss(3, 100), logits, target)[1]

    by_kernel = run()
    monkeypatch.setattr(devices, "launch_bound", lambda tensor: True)
    assert not torch.equal(run(), by_kernel)
    monkeypatch.setattr(gumbel, "BLOCK_BYTES", 6000)
    assert torch.equal(run(), by_kernel)


def test_a_label_that_is_never_drawn_has_a_finite_value_and_no_gradient():
    logits = torch.tensor([[-100.0, 0, 0, 0, 0, 0]])
    value, gradient = value_and_gradient(WSWRLoss(2, 10, "deterministic"), logits, torch.tensor([0]))
    assert value == pytest.approx(torch.tensor(20.0).log())
    assert not gradient.any()


def test_the_deterministic_reward_has_no_printed_baseline():
    arguments = torch.randn(4, 9), torch.arange(4), torch.rand(4, 20, 3), False
    torch.testing.assert_close(estimate(*arguments, "paper", "auto"), estimate(*arguments, "none", "auto"))


def test_runs_on_the_device_of_its_input(device):
    logits, target = torch.randn(8, 30, device=device), torch.arange(8, device=device)
    assert relative_error(WSWRLoss(m=20_000, baseline="unbiased"), logits, target) < 0.03


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_ten_thousand_trajectories_fit_in_1_5_gb():
    peak_kib = python("""
import torch
from seqdraw.losses import WSWRLoss
for backend in ("numba", "torch"):
    WSWRLoss(m=10_000, backend=backend)(torch.randn(256, 1000, requires_grad=True), torch.arange(256)).backward()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
""")
    assert int(peak_kib) * 1024 < 1.5e9


def test_on_a_gpu_the_kernel_is_probed_with_the_runs_own_settings(monkeypatch):
    probed = []
    monkeypatch.setattr(estimates.BACKENDS, "_chosen", {})
    monkeypatch.setattr(
        estimates.BACKENDS, "_checked_kernel", lambda *build: probed.append(build) or estimates.BACKENDS.portable
    )
    logits, target = torch.empty(8, 30, device="meta"), torch.empty(8, dtype=torch.long, device="meta")
    estimates.estimate(logits, target, torch.empty(8, 700, 5, device="meta"), False, "unbiased", "auto")
    ((_, *settings),) = probed
    _, uniforms, *rest = estimates.BACKENDS.probe(torch.device("cpu"), *settings)
    assert (uniforms.shape[1:], rest) == ((700, 5), [False, "unbiased"])
