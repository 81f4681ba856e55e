# @package _global_
# Ours. Its classes have many images each, so a twentieth of them is kept.
defaults:
  - retrieval
  - _self_

dataset: {fraction: 0.05}
