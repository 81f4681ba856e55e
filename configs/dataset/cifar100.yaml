# Krizhevsky, 2009. The mean and deviation are those of its training images.
_target_: seqdraw.data.readers.read_cifar100
name: cifar100
num_classes: 100
has_superclasses: true
image_size: 32
mean: [0.5071, 0.4865, 0.4409]
std: [0.2673, 0.2564, 0.2762]
protocols:
  reduced:
    # Less data, not fewer epochs: a top-k loss gains where cross-entropy has time to memorise the noise.
    classification:
      model: small_cnn
      dataset.fraction: 0.06
      dataset.image_size: 16 # a third of the time, with as many weights to memorise in
      trainer.epochs: 130
      trainer.eval_every: 26
    retrieval:
      model: small_cnn
      dataset.fraction: 0.1
      trainer.eval_every: 10
      sampler.interval: 15
  features:
    # Chosen from cross-entropy's runs alone: see docs/results.md.
    classification:
      <<: &frozen
        model: resnet18
        model.frozen: true
        dataset.image_size: 96
        dataset.mean: null
        dataset.std: null
        trainer.precision: fp32 # a head is too small to gain from less
      model.head_width: 512
      dataset.fraction: 0.2
      optimizer.weight_decay: 5.0e-4
      trainer.epochs: 20
      trainer.eval_every: 20
    retrieval:
      <<: *frozen
      dataset.max_classes: 40 # scoring all 30,000 test images would take longer than the training
      dataset.fraction: 0.2
      optimizer.lr: 3.0e-4
      trainer.epochs: 32
      trainer.eval_every: 32
      sampler.interval: 10
  laptop:
    # Of the set-ups in experiment=laptop_choice, the one that ranks four baselines most like Feng et al.'s Table 1.
    classification:
      <<: *frozen
      model.head_components: 128
      model.head_depth: 2
      model.head_width: 384
      augment: jitter
      dataset.fraction: 0.2
      optimizer.weight_decay: 1.5e-3
      trainer.epochs: 80
      trainer.eval_every: 80
