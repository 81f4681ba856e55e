# @package _global_
# Ours, for a data set that has no file of its own.
optimizer: {lr: 1.0e-4}
