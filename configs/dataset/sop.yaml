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
  protocols:
    reduced:
      model: resnet18
      dataset.max_classes: 500
      dataset.image_size: 112
      optimizer.lr: 3.0e-5
      trainer.batch_size: 48
      trainer.epochs: 10
      sampler.interval: 4
task:
  recall_ks: [1, 10, 100]
tuned:
  asr: {interval: 60} # PADS's value
