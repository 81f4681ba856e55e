# @package _global_
# Dou et al., with PADS's values where they give none. A file in recipe/ holds what differs for a data set.
defaults:
  - override /optimizer: adam
  - override /schedule: constant
  - override /sampler: asr_ppo

task:
  _target_: seqdraw.tasks.retrieval.Retrieval
  name: retrieval
  dimensions: 128
  images_per_class: 2
  freeze_batch_norm: true # of a pretrained network
  recall_ks: [1, 2, 4, 8]
  steps_per_epoch: null # null is as many batches as the images would fill
  # For a data set that lists none of its own. The policy still gets about the paper's 60 updates.
  protocols:
    reduced:
      model: resnet18
      dataset.max_classes: 50
      dataset.image_size: 112
      optimizer.lr: 3.0e-5
      trainer.batch_size: 48
      trainer.epochs: 10
      sampler.interval: 4
    features:
      model: resnet18
      model.frozen: true
      dataset.mean: null
      dataset.std: null
      trainer.precision: fp32 # a head is too small to gain from less
      optimizer.lr: 1.0e-4
model:
  weights: ${model.imagenet_weights}
dataset:
  val_fraction: 0.15
tuned:
  adam: {lr: 1.0e-5, weight_decay: 4.0e-4}
  adamw: {lr: 1.0e-5}
  sgd: {lr: 1.0e-4, weight_decay: 4.0e-4} # the loss is a sum over the batch
trainer:
  epochs: 40
  batch_size: 112
