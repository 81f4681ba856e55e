# @package _global_
# Wang et al., 2019, from pytorch-metric-learning: `pip install ".[metric]"`.
defaults:
  - override /task: retrieval
  - override /sampler: none

loss:
  _target_: pytorch_metric_learning.losses.MultiSimilarityLoss
  name: multi_similarity
  alpha: 2
  beta: 50
  base: 0.5
