# Dou et al., Table 4 and Figure 3: a long run. The seeds are ours.
grids:
  - dataset: cub
    seed: [0, 1, 2]
    loss: triplet
    sampler: asr_ppo
    trainer.epochs: 150
reduced:
  trainer.epochs: 38
