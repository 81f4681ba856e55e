# @package _global_
# Ours: a tenth of the training images.
defaults:
  - override /model: small_cnn

dataset: {fraction: 0.1}
trainer: {eval_every: 10}
tuned:
  asr: {interval: 15}
