# @package _global_
# Kim et al., 2020, from pytorch-metric-learning: `pip install ".[metric]"`.
defaults:
  - override /task: retrieval
  - override /sampler: none

loss:
  _target_: pytorch_metric_learning.losses.ProxyAnchorLoss
  name: proxy_anchor
  margin: 0.1
  alpha: 32
  learning_rate: 1.0e-2 # of the proxies
