# @package _global_
# Dou et al., Equation 1. Their runs summed, which matters under Adam's weight decay.
defaults:
  - override /task: retrieval

loss:
  _target_: seqdraw.losses.ContrastiveLoss
  name: contrastive
  gamma: 1.0
  reduction: sum
