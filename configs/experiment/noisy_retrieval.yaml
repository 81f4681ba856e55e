# Ours: samplers and averaged losses, on clean labels and with a fifth of them redrawn. Validation labels are as noisy.
# The constants of soft_hard, distance and multi_similarity are the best of experiment=retrieval_tuning.
grids:
  - <<: &both
      dataset: [cars, omniglot]
      seed: [0, 1, 2]
      noise: symmetric
      noise.rate: [0, 0.2]
      noise.validation: true
      trainer.curve_points: 1
    loss: triplet
    sampler: [soft_hard, distance, semihard, asr_ppo]
  - <<: *both
    loss: triplet
    sampler: distance
    sampler.floor: 0.1
    sampler.average: [false, true]
  - <<: *both
    loss: triplet
    sampler: asr_frozen
    sampler.average: true
  - <<: *both
    loss: multi_similarity # It needs `pip install ".[metric]"`.
    sampler: none

table:
  title: "Ours: metric learning under label noise"
  columns: [metric, noise]
  metrics: [recall@1, map@r]
  baseline: soft_hard + triplet
  notes: Scores in percent, on clean test labels.
claims:
  - text: soft_hard is within a point of the best on clean labels, and ahead of all under noise
    source: ours
    test: In Recall@1, against each of the seven other entries.
    compare:
      - method: soft_hard + triplet
        against: &others
          - distance + triplet
          - distance + triplet (floor=0.1)
          - distance + triplet (average=true, floor=0.1)
          - semihard + triplet
          - asr_ppo + triplet
          - asr_frozen + triplet (average=true)
          - multi_similarity
        metrics: recall@1
        where: {noise: 0}
        above: -1
      - method: soft_hard + triplet
        against: *others
        metrics: recall@1
        where: {noise: 0.2}
