# @package _global_
# Feng et al., Section 5.2. A file in recipe/ holds what differs for a data set.
task:
  name: classification
optimizer:
  lr: 0.1
  weight_decay: 1.0e-3
trainer:
  epochs: 200
  batch_size: 128
schedule: # in epochs of a run of this length, stretched to trainer.epochs
  length: 200
  warmup: 1
  milestones: [60, 120, 160]
  factor: 0.2
