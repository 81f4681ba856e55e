# @package _global_
# Song et al., 2016. Most classes are too small to leave a pair on each side of a hold-out.
defaults:
  - override /model: resnet50
  - override /loss: triplet

dataset:
  _target_: seqdraw.data.readers.read_sop
  name: sop
  num_classes: 22634
  tasks: [retrieval]
  val_whole_classes: true
task:
  recall_ks: [1, 10, 100]
tuned:
  asr: {interval: 60} # PADS's value
