# Ours: three trials of the main constant of each of three methods, on validation, with a seed that no test uses.
# They include each default. multi_similarity needs `pip install ".[metric]"`.
grids:
  - <<: &both
      dataset: [cars, omniglot]
      seed: 100
      noise: symmetric
      noise.rate: [0, 0.2]
      noise.validation: true
      trainer.curve_points: 1
    loss: triplet
    sampler: soft_hard
    sampler.sharpness: [15, 30, 60]
  - <<: *both
    loss: triplet
    sampler: distance
    sampler.floor: [0.1, 0.25, 0.5]
  - <<: *both
    loss: multi_similarity
    sampler: none
    loss.base: [0.5, 0.75, 1]

table:
  title: "Ours: the main constant of three metric methods, on validation"
  columns: [metric, noise]
  metrics: [val_recall@1]
  notes: Scores in percent. Under noise the validation labels are as noisy as the training ones.
