# Feng et al., Sections 5.2 and 5.3. Editing configs/ changes a run, and never what counts as the paper's.
# A setting that is not here must have its default. The first of an `any_of` is the usual value.
varied: [noise.rate, loss.k, loss.m]
settings:
  task._target_: seqdraw.tasks.classification.Classification
  task.name: classification
  dataset.fraction: 1
  dataset.max_classes: null
  dataset.split_seed: 0
  dataset.synthetic: false
  dataset.val_fraction: 0
  dataset.val_whole_classes: false
  noise.kind: {any_of: [none, superclass]}
  model._target_: seqdraw.models.timm_model
  model.stem: auto
  model.weights: null
  optimizer._target_: torch.optim.SGD
  optimizer.name: sgd
  optimizer.lr: 0.1
  optimizer.momentum: 0.9
  schedule.warmup: 1
  augment.name: paper
  augment.crop_and_flip: true
  augment.image: null
  augment.batch: null
  augment.inputs: null
  noise.validation: false
  model.frozen: false
  schedule._target_: seqdraw.schedules.stepped
  trainer.patience: null
  trainer.ema: null
datasets:
  cifar100:
    dataset._target_: seqdraw.data.readers.read_cifar100
    dataset.image_size: 32
    dataset.mean: [0.5071, 0.4865, 0.4409]
    dataset.std: [0.2673, 0.2564, 0.2762]
    dataset.square_test_resize: false
    augment.padding: 4
    augment.degrees: 15
    model.name: resnet18
    optimizer.weight_decay: 1.0e-3
    schedule.length: 200
    schedule.milestones: [60, 120, 160]
    schedule.factor: 0.2
    trainer.epochs: 200
    trainer.batch_size: 128
  imagenet:
    dataset._target_: seqdraw.data.readers.read_imagenet
    dataset.image_size: 224
    dataset.mean: [0.485, 0.456, 0.406]
    dataset.std: [0.229, 0.224, 0.225]
    dataset.square_test_resize: true
    dataset.fraction: {any_of: [1, 0.5, 0.25, 0.1, 0.05]}
    model.name: resnet50
    optimizer.weight_decay: 1.0e-4
    schedule.length: 90
    schedule.milestones: [30, 60]
    schedule.factor: 0.1
    trainer.epochs: 90
    trainer.batch_size: 256

# Methods that this repo adds to the paper's.
ours: [wswr_exact, wswr_bounded]
loss:
  ce: &plain
    _target_: seqdraw.losses.CrossEntropyLoss
    temperature: 1
    q: 0
    label_smoothing: 0
    weight: null
  svm:
    <<: *plain
    _target_: seqdraw.losses.SmoothTopKSVMLoss
    tau: {by_dataset: {imagenet: 0.1}, otherwise: 1}
    alpha: 1
  softsort: &relaxed
    <<: *plain
    _target_: seqdraw.losses.RelaxedTopKLoss
    sorter: softsort
    p_k: null
    inverse_temperature: {any_of: [null, 0.0625]}
  neuralsort:
    <<: *relaxed
    sorter: neuralsort
  bitonic:
    <<: *relaxed
    sorter: bitonic
    inverse_temperature: {any_of: [null, 0.5]}
  wswr:
    <<: *plain
    _target_: seqdraw.losses.WSWRLoss
    m: 100
    reward: learnable
    baseline: paper
  wswr_exact: &exact
    <<: *plain
    _target_: seqdraw.losses.ExactWSWRLoss
    p_k: null
  wswr_bounded:
    <<: *exact
    p_k: [0.5, 0, 0, 0, 0.5]
    q: 0.5
  # Later or other work, on this paper's recipe. docs/losses.md says which values are their authors'.
  gce: {<<: *plain, q: 0.7}
  sce: {<<: *plain, _target_: seqdraw.losses.SymmetricCrossEntropyLoss, alpha: 6, beta: 0.1, log_zero: -4}
  elr: {_target_: seqdraw.losses.EarlyLearningLoss, momentum: 0.9, strength: 7}
  logit_adjusted: {<<: *plain, _target_: seqdraw.losses.LogitAdjustedLoss, tau: 1}
  noised_topk: {<<: *plain, _target_: seqdraw.losses.NoisedTopKLoss, epsilon: 0.2, samples: 5}
algorithm:
  coteaching: {_target_: seqdraw.algorithms.CoTeaching, forget_rate: null, ramp: 0.05}
  sam: {_target_: seqdraw.algorithms.SAM, rho: 0.1}
