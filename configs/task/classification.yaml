# @package _global_
# Feng et al., Section 5.2. A file in recipe/ holds what differs for a data set.
task:
  _target_: seqdraw.tasks.classification.ClassificationBuilder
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
trainer:
  epochs: 200
  batch_size: 128
