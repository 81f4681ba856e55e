# @package _global_
# The code of PADS holds out the last of the training classes.
dataset:
  val_last_classes: true
