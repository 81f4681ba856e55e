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
