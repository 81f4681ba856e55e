import math
from itertools import combinations

import difftopk
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from seqdraw.losses import RelaxedTopKLoss, SmoothTopKSVMLoss
from tests.losses.oracles import svm_by_log_recurrence, value_and_gradient

pytestmark = pytest.mark.usefixtures("either_formulas")


@pytest.fixture
def peer_in_fp64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def batch(classes=100):
    return 3 * torch.randn(6, classes, dtype=torch.float32), torch.randint(classes, (6,))


def assert_matches(ours, peer, logits, target, peer_dtype):
    expected = value_and_gradient(peer, logits.to(peer_dtype), target)
    torch.testing.assert_close(
        value_and_gradient(ours, logits, target), expected, rtol=1e-4, atol=1e-5, check_dtype=False
    )


@pytest.mark.parametrize(("k", "tau"), [(5, 1.0), (50, 1.0)])
def test_svm_matches_difftopk(k, tau):
    assert_matches(SmoothTopKSVMLoss(k, tau), difftopk.SmoothTopKLoss(100, k, tau), *batch(), torch.float64)


def test_svm_at_imagenets_tau_matches_the_slope_of_difftopks_value():
    # difftopk's own gradient is off by 2e-5 here, even in fp64.
    (logits, target), peer = batch(), difftopk.SmoothTopKLoss(100, 5, 0.1)
    value, gradient = value_and_gradient(SmoothTopKSVMLoss(5, 0.1), logits, target)
    assert value.item() == pytest.approx(peer(logits.double(), target).item(), rel=1e-6)
    for direction in torch.randn(20, 6, 100, dtype=torch.float64):
        rise = peer(logits + 1e-5 * direction, target) - peer(logits - 1e-5 * direction, target)
        assert (gradient * direction).sum().item() == pytest.approx(rise.item() / 2e-5, abs=1e-6)


@pytest.mark.parametrize("scale", [1, 300])
def test_svm_matches_its_definition_at_any_range(scale):
    def definition(logits, label):
        others = [i for i in range(8) if i != label]
        low, high = (
            torch.stack([logits[list(c)].sum() / 0.3 for c in combinations(others, j)]).logsumexp(0) for j in (2, 3)
        )
        return 0.1 * torch.logaddexp(torch.zeros(()), 2 / 0.1 + high - low - logits[label] / 0.3)

    assert_matches(SmoothTopKSVMLoss(3, 0.1, 2.0), definition, scale * torch.randn(8), torch.tensor(1), torch.float64)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(st.integers(2, 120), st.integers(1, 80), st.sampled_from([0, 0.1, 3, 30, 3000]), st.integers(0, 2**31))
def test_svm_matches_a_recurrence_in_log_space(classes, k, scale, seed):
    torch.manual_seed(seed)
    logits, k = scale * torch.randn(classes), min(k, classes - 1)
    assert_matches(
        SmoothTopKSVMLoss(k), lambda s, y: svm_by_log_recurrence(s, y, k), logits, torch.tensor(0), torch.float64
    )


@pytest.mark.parametrize(
    ("k", "highs", "lead"), [(5, 0, 0), (50, 49, 8), (50, 25, 4), (120, 121, 30), (200, 0, 0), (200, 210, 30)]
)
def test_svm_matches_binomial_sums_at_many_classes(k, highs, lead):
    def log_polynomial(levels, degree):
        taken = range(min(highs, degree) + 1)
        counts = torch.tensor(
            [math.log(math.comb(highs, j) * math.comb(2000 - highs, degree - j)) for j in taken], dtype=torch.float64
        )
        return (counts + torch.tensor(taken) * levels).logsumexp(0)

    level = torch.tensor(float(lead), dtype=torch.float64, requires_grad=True)
    expected = torch.nn.functional.softplus(1 + log_polynomial(level, k) - log_polynomial(level, k - 1), threshold=99)
    logits = torch.cat([torch.zeros(2001 - highs), torch.full((highs,), float(k * lead))])
    value, gradient = value_and_gradient(SmoothTopKSVMLoss(k), logits, torch.tensor(0))
    assert value.item() == pytest.approx(expected.item(), rel=1e-4)
    slope = torch.autograd.grad(expected, level)[0].item()
    assert k * gradient[2001 - highs :].sum().item() == pytest.approx(slope, abs=1e-4)


def peer_of(loss, classes):
    method = loss.sorter.replace("bitonic", "bitonic__non_sparse")
    options = {"distribution": "logistic_phi", "art_lambda": 0.5, "top1_mode": "smce"}
    return difftopk.TopKCrossEntropyLoss(method, loss.inverse_temperature, list(loss.p_k), classes, **options)


@pytest.mark.parametrize("sorter", ["softsort", "neuralsort"])
@pytest.mark.parametrize("k", [5, 50])
def test_softmax_sorts_match_difftopk(sorter, k):
    ours = RelaxedTopKLoss(sorter, k)
    assert_matches(ours, peer_of(ours, 100), *batch(), torch.float32)


@pytest.mark.parametrize(("classes", "k"), [(100, 5), (100, 50), (16, 3), (37, 2)])
def test_bitonic_matches_difftopk(classes, k, peer_in_fp64):
    # In fp64, because a comparator's slope is unbounded at a tie and so magnifies rounding.
    ours = RelaxedTopKLoss("bitonic", k)
    peer = peer_of(ours, classes)
    peer.top_k_net.sorting_network = [[matrix.double() for matrix in layer] for layer in peer.top_k_net.sorting_network]
    logits, target = batch(classes)
    assert_matches(ours, peer, logits.double(), target, torch.float64)


def test_neuralsort_matches_difftopk_on_ties_and_with_p_k():
    ours = RelaxedTopKLoss("neuralsort", 3, [0, 0.4, 0.6], 0.3)
    logits, target = batch(12)
    assert_matches(ours, peer_of(ours, 12), (logits / 3).round(), target, torch.float32)
