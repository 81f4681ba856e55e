# @package _global_
# Ours: small images train from scratch, so at a higher rate.
model:
  weights: null
tuned:
  adam: {lr: 1.0e-3}
  adamw: {lr: 1.0e-3}
  sgd: {lr: 1.0e-3}
