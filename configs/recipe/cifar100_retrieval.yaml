# @package _global_
# Ours: small images train from scratch, so at a higher rate.
model:
  weights: null
optimizer:
  lr: 1.0e-3
