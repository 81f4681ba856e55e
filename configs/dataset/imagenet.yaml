# @package _global_
# Deng et al., 2009.
defaults:
  - override /model: resnet50

dataset:
  _target_: seqdraw.data.readers.read_imagenet
  name: imagenet
  num_classes: 1000
  protocols:
    reduced:
      classification:
        model: small_cnn
        dataset.max_classes: 20
        dataset.image_size: 32
        trainer.epochs: 10
        trainer.batch_size: 128
        trainer.eval_every: 5
      retrieval:
        model: resnet18
        dataset.max_classes: 50
        dataset.image_size: 112
        optimizer.lr: 3.0e-5
        trainer.batch_size: 48
        trainer.epochs: 10
        sampler.interval: 4
        dataset.fraction: 0.05
