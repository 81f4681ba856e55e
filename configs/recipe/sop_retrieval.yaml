# @package _global_
# Dou et al., Table 3.
paper: {}
task:
  recall_ks: [1, 10, 100]
