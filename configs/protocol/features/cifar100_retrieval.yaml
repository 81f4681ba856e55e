# @package _global_
# Ours. It keeps 40 classes, because scoring all 30,000 test images would take longer than the training.
dataset: {image_size: 96, max_classes: 40, fraction: 0.2}
optimizer: {lr: 3.0e-4}
trainer: {epochs: 32, eval_every: 32}
tuned:
  asr: {interval: 10}
