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
  protocols:
    reduced:
      model: resnet18
      dataset.max_classes: 50
      dataset.image_size: 112
      optimizer.lr: 3.0e-5
      trainer.batch_size: 48
      trainer.epochs: 10
      sampler.interval: 6
task:
  images_per_class: 4 # PADS's value
