# Dou et al., Table 3: samplers. The seeds and the controls, asr_frozen and asr_random, are ours.
grids:
  - dataset: [cub, cars, sop]
    seed: [0, 1, 2]
    loss: triplet
    sampler: [asr_ppo, asr_reinforce, semihard, distance, asr_frozen, asr_random]
  - dataset: [cub, cars, sop]
    seed: [0, 1, 2]
    loss: margin
    sampler: asr_ppo
