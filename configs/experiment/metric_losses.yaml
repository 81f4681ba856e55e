# Ours: three later losses, which need no sampler, in the set-up of Dou et al.'s Table 3. None is tuned.
# They need `pip install ".[metric]"`.
grids:
  - dataset: [cars, omniglot]
    seed: [0, 1, 2, 3, 4]
    loss: [multi_similarity, proxy_anchor, supcon]
    trainer.curve_points: 10
  - dataset: [cars, omniglot]
    seed: [0, 1, 2, 3, 4]
    loss: triplet
    sampler: [distance, asr_ppo]

table:
  title: "Ours: metric losses against the triplet loss"
  metrics: [recall@1, recall@4, map@r, nmi]
  baseline: distance + triplet
  notes: Test scores in percent.
