# @package _global_
# ImageNet's schedule, with a batch and a rate for smaller sets.
optimizer:
  lr: 0.025
  weight_decay: 1.0e-4
trainer:
  epochs: 90
  batch_size: 64
schedule:
  length: 90
  milestones: [30, 60]
  factor: 0.1
