# Feng et al., Table 2: speed, and the number of trajectories. wswr_exact is ours.
grids:
  - dataset: cifar100
    seed: [0, 1, 2]
    noise: 0.5
    loss: [ce, svm, bitonic, neuralsort, softsort, wswr_exact]
    trainer.curve_points: 10
  - dataset: cifar100
    seed: [0, 1, 2]
    noise: 0.5
    loss: wswr
    loss.m: [1, 10, 100, 1000, 10000]
    trainer.curve_points: 10

table:
  title: "WSWR Table 2: speed and the number of trajectories, at noise 0.5"
  metrics: [top1, top5, steps_per_second, steps_per_second/ce]
  plot: {x: loss.m, label: "trajectories, m", log: true, methods: [ce, wswr, wswr_exact]}
  notes: Test accuracy in percent. Plain wswr has m = 100. The paper's speeds are on a V100, and are never scored.
claims:
  - text: More trajectories help
    source: Feng et al.
    test: The largest m that has two seeds beats m = 1, in top-1 and in top-5.
    compare:
      - method: [wswr (m=10000), wswr (m=1000), wswr, wswr (m=10)]
        against: wswr (m=1)
        metrics: [top1, top5]
