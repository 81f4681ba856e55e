# Dou et al., with PADS's values where they give none. Editing configs/ changes a run, and never what counts as the
# paper's. A setting that is not here must have its default. The first of an `any_of` is the usual value.
varied: [noise.rate, sampler.init]
settings:
  task._target_: seqdraw.tasks.retrieval.Retrieval
  task.name: retrieval
  task.dimensions: 128
  task.freeze_batch_norm: true
  task.images_per_class: 2
  task.recall_ks: [1, 2, 4, 8]
  dataset.fraction: 1
  dataset.image_size: 224
  dataset.max_classes: null
  dataset.mean: [0.485, 0.456, 0.406]
  dataset.std: [0.229, 0.224, 0.225]
  dataset.split_seed: 0
  dataset.square_test_resize: false
  dataset.synthetic: false
  dataset.val_fraction: 0.15
  dataset.val_whole_classes: false
  noise.kind: {any_of: [none, superclass]}
  model._target_: seqdraw.models.timm_model
  model.name: resnet50
  model.stem: auto
  model.weights: tv_in1k
  optimizer._target_: torch.optim.Adam
  optimizer.name: adam
  optimizer.lr: 1.0e-5
  optimizer.weight_decay: 4.0e-4
  schedule.length: 40
  schedule.warmup: 0
  schedule.milestones: []
  schedule.factor: 1
  trainer.epochs: 40
  trainer.batch_size: 112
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
  cub:
    dataset._target_: seqdraw.data.readers.read_cub
    trainer.epochs: {any_of: [40, 150]}
  cars:
    dataset._target_: seqdraw.data.readers.read_cars
    task.images_per_class: 4
  sop:
    dataset._target_: seqdraw.data.readers.read_sop
    dataset.val_whole_classes: true
    task.recall_ks: [1, 10, 100]

# Methods that this repo adds to the paper's.
ours: [asr_frozen, asr_random, soft_hard]
loss:
  contrastive: {_target_: seqdraw.losses.ContrastiveLoss, gamma: 1, reduction: sum}
  triplet: {_target_: seqdraw.losses.TripletLoss, gamma: 0.2, reduction: sum}
  margin: {_target_: seqdraw.losses.MarginLoss, gamma: 0.2, beta: 0.6, learning_rate: 5.0e-4, reduction: mean}
  # Later work, at pytorch-metric-learning's settings.
  multi_similarity: {_target_: pytorch_metric_learning.losses.MultiSimilarityLoss, alpha: 2, beta: 50, base: 0.5}
  proxy_anchor: {_target_: pytorch_metric_learning.losses.ProxyAnchorLoss, margin: 0.1, alpha: 32, learning_rate: 1.0e-2}
  supcon: {_target_: pytorch_metric_learning.losses.SupConLoss, temperature: 0.1}
sampler:
  random: {_target_: seqdraw.samplers.RandomSampler}
  semihard: {_target_: seqdraw.samplers.SemihardSampler, margin: 0.2}
  distance: {_target_: seqdraw.samplers.DistanceWeightedSampler, floor: 0.5, cutoff: 1.4}
  soft_hard: {_target_: seqdraw.samplers.SoftHardSampler, sharpness: 15, average: true}
  asr_reinforce: &policy
    _target_: seqdraw.samplers.ASRSampler
    learner: reinforce
    ppo: {any_of: [lagged, replay]} # Only PPO reads it.
    init: normal_low
    interval: {by_dataset: {sop: 60}, otherwise: 30}
    learning_rate: 1.0e-3
    reward: normalized
    state: full
    recall_weight: 1
    nmi_weight: 1
    f1_weight: 0
    same_class_negatives: false
  asr_ppo:
    <<: *policy
    learner: ppo
    ppo: lagged
  asr_frozen:
    <<: *policy
    learner: frozen
  asr_random:
    <<: *policy
    learner: random
  asr_pads:
    <<: *policy
    learner: ppo
    ppo: lagged
    same_class_negatives: true
    anchor_as_positive: true
    histogram: pads
    reward: sign
    learning_rate: 1.0e-2
    # A dotted key is a setting of another group, which the method brings.
    task.train_batch_norm_affine: true
    task.with_replacement: true
    dataset.val_last_classes: {by_dataset: {sop: true}, otherwise: false}
    loss.squared: true
# Keys that only one loss has.
of_one_loss: {loss.squared: triplet}
