# @package _global_
# A frozen ResNet-18 embeds the images once, and only a head trains. Its other values are in features/.
defaults:
  - override /model: resnet18

protocol: features
model:
  frozen: true
dataset:
  mean: null
  std: null
trainer:
  precision: fp32 # a head is too small to gain from less
