# Ours, for handwriting, where a flip would make another character: a small turn, zoom and shift.
defaults:
  - none
  - _self_

name: affine
inputs:
  _target_: seqdraw.data.on_device.RandomAffine
  degrees: 15
  scale: 0.15
  shift: 0.08
