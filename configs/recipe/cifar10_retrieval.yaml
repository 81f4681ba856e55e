# @package _global_
defaults:
  - cifar100_retrieval
