# @package _global_
# Chosen from cross-entropy's runs alone: see docs/results.md.
model: {head_width: 512}
dataset: {image_size: 96, fraction: 0.2}
trainer: {epochs: 20, eval_every: 20}
tuned:
  sgd: {weight_decay: 5.0e-4}
  adam: {weight_decay: 5.0e-4}
  adamw: {weight_decay: 5.0e-4}
