# @package _global_
# Krause et al., 2013.
defaults:
  - override /model: resnet50
  - override /loss: triplet

dataset:
  _target_: seqdraw.data.readers.read_cars
  name: cars
  num_classes: 196
  tasks: [retrieval]
task:
  images_per_class: 4 # PADS's value
