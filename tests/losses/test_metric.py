import pytest
import torch
import torch.nn.functional as F
from pytorch_metric_learning import losses as pml
from pytorch_metric_learning import reducers

from seqdraw.losses import ContrastiveLoss, MarginLoss, TripletLoss
from seqdraw.samplers import RandomSampler
from tests.losses.oracles import value_and_gradient

LABELS = torch.arange(8).repeat(4)
OURS = [ContrastiveLoss, TripletLoss, MarginLoss]


def on(loss, triplets, *extra):
    return lambda points, labels: loss(F.normalize(points), labels, triplets, *extra)


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (TripletLoss(), pml.TripletMarginLoss(0.2, reducer=reducers.MeanReducer())),
        (TripletLoss(reduction="sum"), pml.TripletMarginLoss(0.2, reducer=reducers.SumReducer())),
        (ContrastiveLoss(), pml.ContrastiveLoss(0, 1, reducer=reducers.MeanReducer())),
        (MarginLoss(), pml.MarginLoss(0.2, beta=0.6)),
    ],
)
def test_agrees_with_pytorch_metric_learning(ours, peer):
    points = torch.randn(32, 4)
    triplets = RandomSampler()(points, LABELS)
    torch.testing.assert_close(*(value_and_gradient(on(loss, triplets), points, LABELS) for loss in (ours, peer)))


def test_the_boundary_of_each_class_learns_as_the_peers_does():
    points = F.normalize(torch.randn(32, 4))
    triplets = RandomSampler()(points, LABELS)
    ours, peer = MarginLoss(8), pml.MarginLoss(0.2, beta=0.6, learn_beta=True, num_classes=8)
    for loss in (ours, peer):
        loss(points, LABELS, triplets).backward()
    assert ours.beta.grad.any()
    torch.testing.assert_close(ours.beta.grad, peer.beta.grad)


@pytest.mark.parametrize("make", OURS)
def test_identical_embeddings_give_no_nan(make):
    points = torch.ones(32, 4)
    value, gradient = value_and_gradient(on(make(), RandomSampler()(points, LABELS)), points, LABELS)
    assert value > 0 and gradient.isfinite().all()


@pytest.mark.parametrize("make", OURS)
@pytest.mark.parametrize("labels", [[0, 0, 1, 1, 2, 3], [0] * 6, range(6)])
def test_a_mask_equals_leaving_triplets_out(make, labels):
    points, labels = torch.randn(6, 4), torch.tensor(labels)
    *triplets, valid = RandomSampler().draw(points, labels)
    masked = value_and_gradient(on(make(), triplets, valid), points, labels)
    torch.testing.assert_close(masked, value_and_gradient(on(make(), [t[valid] for t in triplets]), points, labels))
    assert valid.any() or (masked[0] == 0 and not masked[1].any())
