# Zhang et al., 2018, with their value for ImageNet.
defaults:
  - paper
  - _self_

name: mixup
batch:
  _target_: torchvision.transforms.v2.MixUp
  alpha: 0.2
