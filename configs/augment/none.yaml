# Training images are prepared like test images.
defaults:
  - paper
  - _self_

name: none
crop_and_flip: false
