# @package _global_
# As the code of PADS has it.
task:
  train_batch_norm_affine: true # batch norm keeps its statistics, and its scales and shifts train
  with_replacement: true # a batch may repeat a class, and an image
