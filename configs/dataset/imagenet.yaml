# @package _global_
# Deng et al., 2009.
defaults:
  - override /model: resnet50

dataset:
  _target_: seqdraw.data.readers.read_imagenet
  name: imagenet
  num_classes: 1000
