# @package _global_
# Ours, for a data set that has no file of its own.
model: {head_width: 512}
trainer: {epochs: 30}
