# @package _global_
# Feng et al., Section 5.2. A file in recipe/ holds what differs for a data set.
task:
  _target_: seqdraw.tasks.classification.Classification
  name: classification
metrics:
  macro_top1: {_target_: seqdraw.metrics.macro_accuracy, k: 1}
  macro_top5: {_target_: seqdraw.metrics.macro_accuracy, k: 5}
  nll: {_target_: seqdraw.metrics.negative_log_likelihood, higher_is_better: false}
  ece: {_target_: seqdraw.metrics.calibration_error, bins: 15, higher_is_better: false}
trainer:
  epochs: 200
  batch_size: 128
