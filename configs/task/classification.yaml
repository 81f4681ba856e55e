# @package _global_
# Feng et al., Section 5.2. A file in recipe/ holds what differs for a data set.
task:
  _target_: seqdraw.tasks.classification.Classification
  name: classification
  protocols: # for a data set that lists none of its own
    reduced: {model: small_cnn, dataset.image_size: 32, trainer.epochs: 30}
    features:
      model: resnet18
      model.frozen: true
      model.head_width: 512
      dataset.mean: null
      dataset.std: null
      trainer.precision: fp32 # a head is too small to gain from less
      trainer.epochs: 30
metrics:
  macro_top1: {_target_: seqdraw.metrics.macro_accuracy, k: 1}
  macro_top5: {_target_: seqdraw.metrics.macro_accuracy, k: 5}
  nll: {_target_: seqdraw.metrics.negative_log_likelihood, higher_is_better: false}
  ece: {_target_: seqdraw.metrics.calibration_error, bins: 15, higher_is_better: false}
trainer:
  epochs: 200
  batch_size: 128
