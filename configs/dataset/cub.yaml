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
