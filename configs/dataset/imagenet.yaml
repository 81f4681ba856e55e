# @package _global_
# Deng et al., 2009.
defaults:
  - override /model: resnet50

dataset:
  _target_: seqdraw.data.readers.read_imagenet
  name: imagenet
  num_classes: 1000
  train: null # a file that lists the only training images to keep, such as the published 1%
