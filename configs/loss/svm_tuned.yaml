# @package _global_
# Ours: the SVM, with the setting that did best on validation in `experiment=wswr_tuning protocol=features`.
defaults:
  - svm@loss
  - _self_

loss:
  name: svm_tuned
  tau: 1.0
  temperature: 1.0
  q: 0.0
tuned:
  sgd: {lr: 0.1}
