"""Second derivatives and `torch.func`: right, or refused in our words."""

from functools import partial

import pytest
import torch
from torch import func

from seqdraw.errors import UserError
from seqdraw.losses import CrossEntropyLoss, ExactWSWRLoss, RelaxedTopKLoss, SmoothTopKSVMLoss, WSWRLoss
from tests.losses.oracles import enumerated_loss, value_and_gradient

SMOOTH = {
    "ce": CrossEntropyLoss,
    "svm": SmoothTopKSVMLoss,
    **{sorter: partial(RelaxedTopKLoss, sorter) for sorter in ("softsort", "neuralsort", "bitonic")},
}
KERNELS = {"exact": ExactWSWRLoss, "mixed": partial(ExactWSWRLoss, p_k=[0.5, 0, 0.5]), "sampled": WSWRLoss}
LABELS = torch.tensor([0, 3, 5])


@pytest.fixture(params=[0.0, 0.1], ids=["hard", "smoothed"])
def smoothing(request):
    return request.param


@pytest.mark.parametrize("name", SMOOTH)
def test_the_baselines_have_second_and_forward_derivatives(name, smoothing, either_formulas):
    logits, loss = (
        torch.randn(3, 6, dtype=torch.float64, requires_grad=True),
        SMOOTH[name](3, label_smoothing=smoothing),
    )
    assert torch.autograd.gradcheck(loss, (logits, LABELS), check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(loss, (logits, LABELS), fast_mode=True)


def gradient_penalty(loss, logits):
    logits.requires_grad_()
    value = loss(logits)
    (value + torch.autograd.grad(value, logits, create_graph=True)[0].square().sum()).backward()


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(
    "attempt",
    [
        gradient_penalty,
        torch.autograd.functional.hessian,
        lambda loss, logits: func.hessian(loss)(logits),
        lambda loss, logits: func.jacrev(func.grad(loss))(logits),
        lambda loss, logits: func.jvp(loss, (logits,), (logits,)),
    ],
    ids=["penalty", "hessian", "func.hessian", "reverse twice", "forward"],
)
def test_the_wswr_losses_refuse_what_they_lack(name, attempt, smoothing):
    with pytest.raises(UserError, match="first derivative only"):
        attempt(partial(KERNELS[name](3, label_smoothing=smoothing), target=LABELS), torch.randn(3, 6))


def test_a_graph_of_the_gradient_is_fine_until_it_is_differentiated():
    logits = torch.randn(6, requires_grad=True)
    (gradient,) = torch.autograd.grad(ExactWSWRLoss(3)(logits, LABELS[1]), logits, create_graph=True)
    torch.testing.assert_close(gradient, torch.autograd.grad(enumerated_loss(logits, 3, 3), logits)[0])


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", [*SMOOTH, "exact", "mixed"])
def test_per_sample_gradients_equal_autograds(name, smoothing, either_formulas):
    logits, loss = torch.randn(3, 6), (SMOOTH | KERNELS)[name](3, label_smoothing=smoothing, reduction="sum")
    target = torch.tensor([0, -100, 5])
    expected = value_and_gradient(loss, logits, target)[1]
    torch.testing.assert_close(func.grad(loss)(logits, target), expected)
    torch.testing.assert_close(func.vmap(func.grad(loss))(logits, target), expected)
    with pytest.raises(IndexError, match="out of range"):
        func.vmap(loss)(logits, LABELS + 1)


def test_the_sampled_loss_has_per_sample_gradients(either_formulas):
    logits, loss = torch.randn(3, 6), WSWRLoss(3, 20_000, baseline="unbiased")
    expected = value_and_gradient(ExactWSWRLoss(3, reduction="sum"), logits, LABELS)[1]
    got = func.vmap(func.grad(loss), randomness="different")(logits, LABELS)
    torch.testing.assert_close(got, expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("name", [*SMOOTH, *KERNELS])
def test_training_can_follow_a_first_call_in_inference_mode(name, either_formulas):
    # Sizes of their own, so that the constants are built here.
    loss, logits = (SMOOTH | KERNELS)[name](3, weight=torch.rand(13), label_smoothing=0.1), torch.randn(3, 13)
    torch.manual_seed(1)
    with torch.inference_mode():
        evaluated = loss(logits, LABELS)
    torch.manual_seed(1)
    value, gradient = value_and_gradient(loss, logits, LABELS)
    assert value == evaluated and gradient.any()


@pytest.mark.parametrize("name", [*SMOOTH, "exact"])
def test_training_can_follow_a_first_call_under_torch_func(name, gpu_formulas):
    loss, logits = (SMOOTH | KERNELS)[name](7, weight=torch.rand(19), label_smoothing=0.1), torch.randn(3, 19)
    first = func.grad(loss)(logits, LABELS)
    torch.testing.assert_close(value_and_gradient(loss, logits, LABELS)[1], first)
    torch.testing.assert_close(func.grad(loss)(logits, LABELS), first)
