# @package _global_
# Ours: regularised logistic regression on a frozen network's features, with every class given equal weight.
defaults:
  - override /optimizer: ridge
  - override /schedule: cosine
  - override /augment: none
  - override /model: dinov2_small
  - override /loss: ce

model:
  frozen: true
  head_unit_length: true
  head_calibrated: true # the penalty alone leaves the probabilities far too modest
loss:
  weight: balanced
dataset:
  image_size: 224
  mean: null
  std: null
tuned:
  ce: {k: 1} # so that it serves two classes too
trainer:
  epochs: 100
  batch_size: 128
  curve_points: 10
  precision: fp32 # a head is too small to gain from less
