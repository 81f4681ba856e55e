# @package _global_
# Dou et al., Equation 3, with PADS's boundary per class and its mean over the terms that are not zero.
defaults:
  - override /task: retrieval

loss:
  _target_: seqdraw.losses.MarginLoss
  name: margin
  gamma: 0.2
  beta: 0.6
  learning_rate: 5.0e-4
  reduction: mean
