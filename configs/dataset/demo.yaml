# @package _global_
# Generated: 3,000 training and 1,000 test images.
defaults:
  - override /model: small_cnn

dataset:
  _target_: seqdraw.data.readers.read_demo
  name: demo
  num_classes: 100
  has_superclasses: true
  synthetic: true
  image_size: 32
  mean: [0.5, 0.5, 0.5]
  std: [0.25, 0.25, 0.25]
trainer:
  epochs: 8 # about a minute on two cores
tuned:
  asr: {interval: 5}
