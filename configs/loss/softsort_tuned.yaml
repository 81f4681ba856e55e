# @package _global_
# Ours: SoftSort, with the setting that did best on validation in `experiment=wswr_tuning protocol=features`.
defaults:
  - softsort@loss
  - _self_

loss:
  name: softsort_tuned
  temperature: 2.0
  q: 0.0
tuned:
  sgd: {lr: 0.1}
