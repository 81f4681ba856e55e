# Dou et al., Table 3: samplers. The seeds and the controls, asr_frozen and asr_random, are ours.
grids:
  - &with_curves # Table 2 reads those of the runs that it shares.
    dataset: cub
    seed: [0, 1, 2]
    loss: triplet
    sampler: [asr_ppo, asr_pads, asr_reinforce, semihard, distance, asr_frozen, asr_random]
  - <<: *with_curves
    dataset: [cars, sop]
    trainer.curve_points: 10
  - dataset: [cub, cars, sop]
    seed: [0, 1, 2]
    loss: margin
    sampler: asr_ppo
    trainer.curve_points: 10
features:
  dataset: [cub, cifar100]
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

table:
  title: "ASR Table 3: samplers"
  metrics: [recall@1, recall@4, recall@10, recall@100, nmi, f1]
  method_keys: [task.train_batch_norm_affine]
  plot: {x: method}
  notes:
    - Test scores in percent.
    - asr_ppo follows the paper's equations, and asr_pads the code of PADS. Both stand beside the paper's row for PPO.
claims:
  - text: ASR beats both heuristics
    source: Dou et al.
    test: It beats semihard and distance in Recall@1 (Recall@10 on SOP), with PPO and the triplet loss.
    compare:
      - method: asr_ppo + triplet
        against: [semihard + triplet, distance + triplet]
        metrics: recall@1
        unless: {dataset: sop}
      - method: asr_ppo + triplet
        against: [semihard + triplet, distance + triplet]
        metrics: recall@10
        where: {dataset: sop}
  - text: ASR wins as the code of PADS runs it
    source: Dou et al.
    test: >-
      asr_pads beats semihard and distance in Recall@1 (Recall@10 on SOP), with the triplet loss. The heuristics keep
      the paper's plain distances.
    compare:
      - method: asr_pads + triplet
        against: [semihard + triplet, distance + triplet]
        metrics: recall@1
        unless: {dataset: sop}
      - method: asr_pads + triplet
        against: [semihard + triplet, distance + triplet]
        metrics: recall@10
        where: {dataset: sop}
  - text: The policy beats its controls
    source: ours
    test: It beats asr_frozen and asr_random in Recall@1 (Recall@10 on SOP), with PPO and the triplet loss.
    compare:
      - method: asr_ppo + triplet
        against: [asr_frozen + triplet, asr_random + triplet]
        metrics: recall@1
        unless: {dataset: sop}
      - method: asr_ppo + triplet
        against: [asr_frozen + triplet, asr_random + triplet]
        metrics: recall@10
        where: {dataset: sop}
