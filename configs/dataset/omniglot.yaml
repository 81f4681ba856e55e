# @package _global_
# Lake et al., 2015. The recipe is ours: from scratch, in under a minute of one core.
defaults:
  - override /schedule: cosine
  - override /augment: affine
  - override /model: small_cnn
  - override /loss: triplet

dataset:
  _target_: seqdraw.data.readers.read_omniglot
  name: omniglot
  num_classes: 1623
  tasks: [retrieval]
  image_size: 24
  mean: [0.92, 0.92, 0.92]
  std: [0.22, 0.22, 0.22]
  val_fraction: 0.1
  val_whole_classes: true
task:
  images_per_class: 4
  steps_per_epoch: 12 # short, so that a curve has the 40 points of Dou et al.'s
trainer:
  eval_every: 40 # scoring 13,180 test images takes as long as 100 steps
tuned:
  adam: {lr: 3.0e-3}
  adamw: {lr: 3.0e-3}
  sgd: {lr: 1.0e-3}
  asr: {interval: 8} # the paper's 60 updates
  small_cnn: {width: 16}
