# @package _global_
# Of the set-ups in experiment=laptop_choice, the one that ranks four baselines most like Feng et al.'s Table 1.
defaults:
  - override /model: resnet18
  - override /augment: jitter

model: {frozen: true, head_components: 128, head_depth: 2, head_width: 384}
dataset: {image_size: 96, mean: null, std: null, fraction: 0.2}
trainer: {epochs: 80, eval_every: 80, precision: fp32}
tuned: # optimizer=ridge has no weight decay
  sgd: {weight_decay: 1.5e-3}
  adam: {weight_decay: 1.5e-3}
  adamw: {weight_decay: 1.5e-3}
