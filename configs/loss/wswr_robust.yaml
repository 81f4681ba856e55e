# @package _global_
# Ours: the exact loss, with the setting that did best on validation in `experiment=wswr_tuning protocol=features`.
defaults:
  - wswr_exact@loss
  - _self_

loss:
  name: wswr_robust
  p_k: [0.5, 0, 0, 0, 0.5]
  temperature: 3.0
  q: 0.5
tuned:
  sgd: {lr: 0.3}
