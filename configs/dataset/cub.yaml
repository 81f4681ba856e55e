# @package _global_
# Wah et al., 2011.
defaults:
  - override /model: resnet50
  - override /loss: triplet

dataset:
  _target_: seqdraw.data.readers.read_cub
  name: cub
  num_classes: 200
  tasks: [retrieval]
  protocols:
    features:
      model: resnet18
      model.frozen: true
      dataset.max_classes: 50
      trainer.precision: fp32
      optimizer.lr: 3.0e-4
      trainer.eval_every: 4
      sampler.interval: 7 # about the paper's 60 updates
