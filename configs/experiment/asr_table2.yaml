# Dou et al., Table 2 and Figure 2: the first distribution. The seeds are ours.
grids:
  - dataset: cub
    seed: [0, 1, 2]
    loss: triplet
    sampler: asr_ppo
    sampler.init: [uniform_low, uniform_high, normal_low, normal_high, random, distance]
