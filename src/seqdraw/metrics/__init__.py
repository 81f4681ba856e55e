"""Accuracy, retrieval and clustering metrics, in percent, on the device of their input."""

from seqdraw.metrics.accuracy import label_ranks
from seqdraw.metrics.clustering import kmeans, normalized_mutual_information, pairwise_f1
from seqdraw.metrics.retrieval import recall_at, retrieval_metrics

__all__ = ["kmeans", "label_ranks", "normalized_mutual_information", "pairwise_f1", "recall_at", "retrieval_metrics"]
