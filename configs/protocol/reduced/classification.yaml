# @package _global_
# Ours, for a data set that has no file of its own.
defaults:
  - override /model: small_cnn

dataset: {image_size: 32}
trainer: {epochs: 30}
