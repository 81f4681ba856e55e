"""Top-k classification losses and metric-learning losses, as plain PyTorch modules."""

from seqdraw.losses.metric import ContrastiveLoss, MarginLoss, TripletLoss
from seqdraw.losses.relaxed import RelaxedTopKLoss
from seqdraw.losses.svm import SmoothTopKSVMLoss
from seqdraw.losses.topk import CrossEntropyLoss, TopKLoss
from seqdraw.losses.wswr.exact.loss import ExactWSWRLoss
from seqdraw.losses.wswr.sampled.loss import WSWRLoss

__all__ = [
    "ContrastiveLoss",
    "CrossEntropyLoss",
    "ExactWSWRLoss",
    "MarginLoss",
    "RelaxedTopKLoss",
    "SmoothTopKSVMLoss",
    "TopKLoss",
    "TripletLoss",
    "WSWRLoss",
]
