"""Top-k classification losses and metric-learning losses, as plain PyTorch modules."""

from seqdraw.losses.logit_adjusted import LogitAdjustedLoss
from seqdraw.losses.metric import ContrastiveLoss, MarginLoss, TripletLoss
from seqdraw.losses.noised import NoisedTopKLoss
from seqdraw.losses.noisy_labels import EarlyLearningLoss, SymmetricCrossEntropyLoss
from seqdraw.losses.relaxed import RelaxedTopKLoss
from seqdraw.losses.svm import SmoothTopKSVMLoss
from seqdraw.losses.topk import CrossEntropyLoss, TopKLoss
from seqdraw.losses.wswr.exact.loss import ExactWSWRLoss
from seqdraw.losses.wswr.sampled.loss import WSWRLoss

__all__ = [
    "ContrastiveLoss",
    "CrossEntropyLoss",
    "EarlyLearningLoss",
    "ExactWSWRLoss",
    "LogitAdjustedLoss",
    "MarginLoss",
    "NoisedTopKLoss",
    "RelaxedTopKLoss",
    "SmoothTopKSVMLoss",
    "SymmetricCrossEntropyLoss",
    "TopKLoss",
    "TripletLoss",
    "WSWRLoss",
]
