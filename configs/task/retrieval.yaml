# @package _global_
# Dou et al., with PADS's values where they give none. A file in recipe/ holds what differs for a data set.
defaults:
  - override /optimizer: adam
  - override /sampler: asr_ppo

task:
  name: retrieval
  dimensions: 128
  images_per_class: 2
  freeze_batch_norm: true # of a pretrained network
  recall_ks: [1, 2, 4, 8]
model:
  weights: ${model.imagenet_weights}
dataset:
  val_fraction: 0.15
optimizer:
  lr: 1.0e-5
  weight_decay: 4.0e-4
trainer:
  epochs: 40
  batch_size: 112
schedule: # a constant rate
  length: 40
  warmup: 0
  milestones: []
  factor: 1.0
