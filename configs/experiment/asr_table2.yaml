# Dou et al., Table 2 and Figure 2: the first distribution. The seeds are ours.
grids:
  - dataset: cub
    seed: [0, 1, 2]
    loss: triplet
    sampler: [asr_ppo, asr_pads]
    sampler.init: [uniform_low, uniform_high, normal_low, normal_high, random, distance]
features:
  dataset: [cub, cifar100]
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

table:
  title: "ASR Table 2: the first distribution"
  rows: sampler.init
  metrics: [recall@1, recall@2, recall@4, recall@8, nmi, f1, train_loss]
  statistics: [last, dip, dip_epoch]
  plot: {x: epoch}
  notes:
    - Test scores in percent. The training loss is shown and not scored.
    - >-
      asr_ppo follows the paper's equations, and asr_pads the code of PADS. On CUB, the training loss shows which of the
      two made the printed figures.
    - The paper's caption names normal_high as the best, where its figures say normal_low.
claims:
  - text: The gravity well exists
    source: Dou et al.
    test: >-
      With asr_ppo, in the second quarter of the run, which holds epoch 15 of 40, normal_high dips over 1 point deeper
      than normal_low, on average over the four recalls and NMI.
    compare:
      - method: normal_high
        against: normal_low
        metrics: [recall@1, recall@2, recall@4, recall@8, nmi]
        statistic: early_dip
        averaged: true
        above: 1
        where: {sampler: asr_ppo}
