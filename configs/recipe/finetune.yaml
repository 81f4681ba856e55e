# @package _global_
# Ours: for pretrained weights and a few thousand images. AdamW's rate was chosen on validation, for ResNet-18.
defaults:
  - override /optimizer: adamw
  - override /schedule: cosine

model:
  weights: ${model.imagenet_weights}
dataset:
  mean: null
  std: null
tuned:
  adamw: {lr: 2.0e-3}
  adam: {lr: 2.0e-3}
  sgd: {lr: 1.0e-2, weight_decay: 1.0e-4}
trainer:
  epochs: 10
  batch_size: 32
