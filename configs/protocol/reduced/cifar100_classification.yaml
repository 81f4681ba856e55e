# @package _global_
# Less data, not fewer epochs: a top-k loss gains where cross-entropy has time to memorise the noise.
defaults:
  - override /model: small_cnn

dataset: {fraction: 0.06, image_size: 16}
trainer: {epochs: 130, eval_every: 26}
