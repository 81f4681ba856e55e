# @package _global_
# Sized for about a minute on two cores.
trainer:
  epochs: 8
