"""Every top-k loss can stand where `nn.CrossEntropyLoss` does."""

import math
from functools import partial

import pytest
import torch

from seqdraw.losses import CrossEntropyLoss, ExactWSWRLoss, RelaxedTopKLoss, SmoothTopKSVMLoss, WSWRLoss, devices
from tests.losses.oracles import value_and_gradient
from tests.running import python

LOSSES = {
    "ce": CrossEntropyLoss,
    "svm": SmoothTopKSVMLoss,
    **{sorter: partial(RelaxedTopKLoss, sorter) for sorter in ("softsort", "neuralsort", "bitonic")},
    "exact": ExactWSWRLoss,
    "exact-torch": partial(ExactWSWRLoss, backend="torch"),
    "sampled": WSWRLoss,
    "sampled-torch": partial(WSWRLoss, backend="torch"),
    "deterministic": partial(WSWRLoss, reward="deterministic", baseline="unbiased"),
}


# These have other formulas for a GPU.
ON_DEVICE = ["svm", "softsort", "neuralsort", "bitonic", "sampled", "deterministic"]


@pytest.fixture(params=[*LOSSES, *(f"{name} as on a GPU" for name in ON_DEVICE)])
def make(request):
    name, _, as_on_a_gpu = request.param.partition(" ")
    if as_on_a_gpu:
        request.getfixturevalue("gpu_formulas")
    return LOSSES[name]


def run(loss, logits, target):
    torch.manual_seed(1)
    return value_and_gradient(loss, logits, target)


def batch():
    return 2 * torch.randn(6, 12), torch.tensor([0, 3, 11, 3, 7, 1])


def test_reductions_and_ignore_index(make):
    logits, target = batch()
    logits[1, 0] = -math.inf
    rows = run(make(reduction="none"), logits, target)[0] * (target != 3)
    torch.testing.assert_close(run(make(reduction="none", ignore_index=3), logits, target)[0], rows)
    torch.testing.assert_close(run(make(reduction="sum", ignore_index=3), logits, target)[0], rows.sum())
    mean, gradient = run(make(), logits, target.masked_fill(target == 3, -100))
    torch.testing.assert_close(mean, rows.sum() / 4)
    assert not gradient[target == 3].any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_and_autocast_compute_in_fp32(make, dtype):
    logits, target = batch()
    expected = run(make(), logits.to(dtype).float(), target)
    with torch.autocast("cpu", dtype):
        inside = make()
        torch.manual_seed(1)
        assert inside(logits.to(dtype), target) == expected[0]
    value, gradient = run(make(), logits.to(dtype), target)
    assert value == expected[0]
    assert torch.equal(gradient, expected[1].to(dtype))


def test_any_layout_and_an_unchanged_input(make):
    logits, target = batch()
    strided = logits.T.contiguous().T.requires_grad_()
    torch.manual_seed(1)
    value = make()(strided, target.repeat_interleave(2)[::2].int())
    value.backward()
    assert torch.equal(strided, logits)
    torch.testing.assert_close((value.detach(), strided.grad), run(make(), logits, target))
    torch.testing.assert_close(run(make(), logits.view(2, 3, 12).transpose(1, 2), target.view(2, 3))[0], value.detach())


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_extreme_logits_stay_finite(make, dtype):
    spread = torch.linspace(-100, 100, 12)
    logits = torch.stack([spread, spread, 200 * (spread == 100), torch.zeros(12)]).to(dtype)
    value, gradient = run(make(reduction="none"), logits, torch.tensor([0, 11, 0, 5]))
    assert value.isfinite().all() and gradient.isfinite().all()
    assert value[0] > value[1] >= -1e-6


@pytest.mark.filterwarnings("ignore:With k=2")
@pytest.mark.parametrize(("rows", "classes", "k"), [(1, 2, 1), (1, 12, 11), (3, 12, 1), (2, 2, 2)])
def test_edge_sizes_agree_with_fp64(make, rows, classes, k):
    logits, target = torch.randn(rows, classes), torch.zeros(rows, dtype=torch.long)
    expected = run(make(k=k), logits.double(), target)
    torch.testing.assert_close(run(make(k=k), logits, target), expected, atol=1e-4, rtol=1e-4, check_dtype=False)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_an_empty_batch_does_what_cross_entropy_does(reduction):
    make = ExactWSWRLoss  # The base class answers before any loss is asked.
    empty = torch.zeros(0, 12), torch.zeros(0, dtype=torch.long)
    expected = run(torch.nn.CrossEntropyLoss(reduction=reduction), *empty)
    torch.testing.assert_close(run(make(reduction=reduction), *empty), expected, equal_nan=True)


def test_bad_targets_are_refused():
    make = ExactWSWRLoss  # The base class refuses them before any loss is asked.
    logits, target = batch()
    for stray in (12, -1):
        with pytest.raises(IndexError, match="out of range"):
            make()(logits, target.masked_fill(target == 3, stray))
    for wrong in (target[:, None], target[:3], target.float(), target > 0, logits.softmax(1)[:, 1:]):
        with pytest.raises(ValueError, match="targets"):
            make()(logits, wrong)


@pytest.mark.parametrize("column", [0, 5, 11])
def test_nan_stays_nan_in_its_row_alone(make, column):
    logits, target = batch()
    logits[0, column] = math.nan
    value, gradient = run(make(reduction="none"), logits, target)
    assert value.isnan().tolist() == [True] + [False] * 5
    assert gradient[0].isnan().any() and gradient[1:].isfinite().all()


@pytest.mark.parametrize("present", [12, 5, 3])
def test_minus_infinity_masks_a_class(make, present):
    # In front, where the bitonic network for 16 has the wires that the one for fewer lacks.
    logits, target = torch.randn(4, 16), torch.tensor([13, 14, 15, 15])
    logits[:, : 16 - present] = -math.inf
    value, gradient = run(make(), logits, target)
    assert value.isfinite() and gradient.isfinite().all() and not gradient[:, : 16 - present].any()
    if present == 12 and isinstance(make(), WSWRLoss) and devices.launch_bound(logits):
        # Each class has a Gumbel of its own, so the same random numbers need the same shape.
        torch.testing.assert_close((value, gradient), run(make(), logits.clamp_min(-200), target))
    elif present == 12 and getattr(make(), "sorter", None) != "bitonic":
        without = run(make(), logits[:, 4:], target - 4)
        torch.testing.assert_close((value, gradient[:, 4:]), without)


def test_follows_its_input_whether_moved_or_not(make, device):
    logits, target = (tensor.to(device) for tensor in batch())
    assert make()(logits, target).device.type == make().to("meta")(logits, target).device.type == device.type


@pytest.mark.integration
def test_compiles_without_a_graph_break(make):
    torch.compiler.reset()
    logits, target = batch()
    compiled = torch.compile(make(), fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(run(compiled, logits, target), run(make(), logits, target))


@pytest.mark.parametrize(
    "build",
    [
        lambda: ExactWSWRLoss(0),
        lambda: ExactWSWRLoss(2.5),
        lambda: ExactWSWRLoss(p_k=[0.5, 0.5]),
        lambda: ExactWSWRLoss(2, [0.5, 0.6]),
        lambda: ExactWSWRLoss(backend="fast"),
        lambda: ExactWSWRLoss(backend="triton")(*batch()),
        lambda: ExactWSWRLoss(13)(*batch()),
        lambda: WSWRLoss(m=0),
        lambda: WSWRLoss(temperature=0),
        lambda: SmoothTopKSVMLoss(q=-1),
        lambda: CrossEntropyLoss(label_smoothing=1.5),
        lambda: CrossEntropyLoss(weight=2.0),
        lambda: CrossEntropyLoss(weight=[1, math.nan]),
        lambda: CrossEntropyLoss(weight=torch.ones(2, 12)),
        lambda: CrossEntropyLoss(weight=[1, 2])(*batch()),
        lambda: CrossEntropyLoss(ignore_index=0)(torch.zeros(2, 6), torch.zeros(2, 6)),
        lambda: WSWRLoss(baseline="mean"),
        lambda: SmoothTopKSVMLoss(tau=0),
        lambda: RelaxedTopKLoss("quicksort"),
    ],
)
def test_bad_arguments_name_the_fix(build):
    with pytest.raises(ValueError, match=r"Use|Change|Make|Lower"):
        build()


@pytest.mark.parametrize(
    ("key", "build"),
    [
        ("m", lambda: WSWRLoss(m=10**9)),
        ("m", lambda: WSWRLoss(50, 10**6)(torch.zeros(128, 100), torch.zeros(128, dtype=torch.long))),
        ("k", lambda: RelaxedTopKLoss(k=10**10)),
    ],
)
def test_a_size_past_the_limit_is_refused_before_it_is_allocated(key, build):
    with pytest.raises(ValueError, match=rf"^{key}=.*limit.*Lower {key}"):
        build()


@pytest.mark.parametrize(
    ("loss", "is_constant"),
    [
        *((build(k=3), True) for build in (ExactWSWRLoss, WSWRLoss, SmoothTopKSVMLoss)),
        (RelaxedTopKLoss("bitonic", 3, [0, 0, 1]), True),
        (ExactWSWRLoss(3, [0, 0, 1]), True),
        (ExactWSWRLoss(3, [0.5, 0, 0.5]), False),
        (RelaxedTopKLoss(k=3), False),
        (CrossEntropyLoss(3), False),
    ],
)
def test_k_equal_to_the_class_count_warns_if_nothing_is_left_to_learn(loss, is_constant, recwarn):
    gradient = run(loss, torch.randn(4, 3), torch.tensor([0, 1, 2, 0]))[1]
    assert (gradient.abs().max() < 1e-6) == is_constant
    assert any("Lower k" in str(warning.message) for warning in recwarn) == is_constant


def test_classes_on_the_last_of_three_axes_are_told_where_to_go():
    with pytest.raises(ValueError, match=r"Move the class axis: logits.movedim\(-1, 1\)"):
        ExactWSWRLoss()(torch.randn(2, 7, 12), torch.zeros(2, 7, dtype=torch.long))


@pytest.mark.parametrize("q", [0.0, 0.5])
def test_a_masked_label_gives_no_nan(make, q):
    logits, target = batch()
    logits[0, 0] = -math.inf
    value, gradient = run(make(q=q, reduction="none"), logits, target)
    assert value[0] > 1 and value[1:].isfinite().all() and gradient.isfinite().all()


def test_a_masked_label_with_p_k_is_as_without():
    logits, target = batch()
    logits[0, 0] = -math.inf
    alone = run(ExactWSWRLoss(3, reduction="none"), logits, target)
    torch.testing.assert_close(run(ExactWSWRLoss(3, [0, 0, 1], reduction="none"), logits, target), alone)
    value, gradient = run(ExactWSWRLoss(3, [0.5, 0, 0.5], reduction="none"), logits, target)
    assert value[0] == math.inf and gradient.isfinite().all() and gradient[0, 0] == pytest.approx(-1)


def test_importing_the_library_loads_no_framework():
    code = "import sys, seqdraw.losses, seqdraw.samplers; print({'hydra', 'wandb', 'timm', 'numba'} & set(sys.modules))"
    assert python(code).strip() == "set()"
