# @package _global_
# Ours. The policy still gets about the paper's 60 updates.
dataset: {max_classes: 50}
optimizer: {lr: 3.0e-4}
trainer: {eval_every: 4}
tuned:
  asr: {interval: 7}
