# @package _global_
# ImageNet's schedule, with a batch and a rate for smaller sets.
tuned:
  sgd: {lr: 0.025, weight_decay: 1.0e-4}
  step: {length: 90, milestones: [30, 60], factor: 0.1}
trainer:
  epochs: 90
  batch_size: 64
