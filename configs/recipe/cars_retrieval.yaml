# @package _global_
# PADS's value for Cars.
paper: {}
task:
  images_per_class: 4
