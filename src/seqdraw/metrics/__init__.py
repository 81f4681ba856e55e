"""Accuracy, calibration, retrieval and clustering metrics, on the device of their input. Shares are in percent."""

from seqdraw.metrics.accuracy import label_ranks, macro_accuracy, top_k_accuracy
from seqdraw.metrics.calibration import calibration_error, negative_log_likelihood
from seqdraw.metrics.clustering import kmeans, normalized_mutual_information, pairwise_f1
from seqdraw.metrics.conformal import conformal_threshold, short_lists
from seqdraw.metrics.retrieval import gallery_metrics, recall_at, retrieval_metrics

__all__ = [
    "calibration_error",
    "conformal_threshold",
    "gallery_metrics",
    "kmeans",
    "label_ranks",
    "macro_accuracy",
    "negative_log_likelihood",
    "normalized_mutual_information",
    "pairwise_f1",
    "recall_at",
    "retrieval_metrics",
    "short_lists",
    "top_k_accuracy",
]
