# Dou et al., Table 4 and Figure 3: a long run. The seeds are ours.
grids:
  - dataset: cub
    seed: [0, 1, 2]
    loss: triplet
    sampler: asr_ppo
    trainer.epochs: 150
reduced:
  trainer.epochs: 38

table:
  title: "ASR Table 4: a long run"
  metrics: [recall@1, recall@2, recall@4, recall@8, nmi, f1]
  statistics: peak_epoch
  plot: {x: epoch}
  notes: A statistic of the test curves. No result here is taken at its peak.
