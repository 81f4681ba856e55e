# @package _global_
# Ours. Its classes have few images each, so more of them are kept.
defaults:
  - retrieval
  - _self_

dataset: {max_classes: 500}
