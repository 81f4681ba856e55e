# @package _global_
# Dou et al., Equation 2. Their runs summed, which matters under Adam's weight decay.
defaults:
  - override /task: retrieval

loss:
  _target_: seqdraw.losses.TripletLoss
  name: triplet
  gamma: 0.2
  reduction: sum
