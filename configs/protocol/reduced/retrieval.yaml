# @package _global_
# Ours, for a data set that has no file of its own. The policy still gets about the paper's 60 updates.
defaults:
  - override /model: resnet18

dataset: {max_classes: 50, image_size: 112}
optimizer: {lr: 3.0e-5}
trainer: {batch_size: 48, epochs: 10}
tuned:
  asr: {interval: 4}
