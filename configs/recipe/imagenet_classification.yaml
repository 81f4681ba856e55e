# @package _global_
# Feng et al., Section 5.3.
paper:
  dataset.fraction: [0.5, 0.25, 0.1, 0.05]
dataset:
  square_test_resize: true
optimizer:
  weight_decay: 1.0e-4
trainer:
  epochs: 90
  batch_size: 256
schedule:
  length: 90
  milestones: [30, 60]
  factor: 0.1
