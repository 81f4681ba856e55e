# @package _global_
# Ours: 20 classes at 32 pixels.
defaults:
  - override /model: small_cnn

dataset: {max_classes: 20, image_size: 32}
trainer: {epochs: 10, batch_size: 128, eval_every: 5}
