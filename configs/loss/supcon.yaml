# @package _global_
# Khosla et al., 2020, from pytorch-metric-learning: `pip install ".[metric]"`.
defaults:
  - override /task: retrieval
  - override /sampler: none

loss:
  _target_: pytorch_metric_learning.losses.SupConLoss
  name: supcon
  temperature: 0.1
