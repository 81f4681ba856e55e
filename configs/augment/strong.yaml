# TrivialAugment (Mueller and Hutter, 2021), which has nothing to tune.
defaults:
  - paper
  - _self_

name: strong
image:
  _target_: torchvision.transforms.v2.TrivialAugmentWide
