# @package _global_
# Ours: cross-entropy, with the setting that did best on validation in `experiment=wswr_tuning protocol=features`.
defaults:
  - ce@loss
  - _self_

loss:
  name: ce_robust
  temperature: 8.0
  q: 0.0
tuned:
  sgd: {lr: 0.1}
