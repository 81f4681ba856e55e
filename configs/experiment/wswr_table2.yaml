# Feng et al., Table 2: speed, and the number of trajectories. wswr_exact is ours.
grids:
  - dataset: cifar100
    seed: [0, 1, 2]
    noise: 0.5
    loss: [ce, svm, bitonic, neuralsort, softsort, wswr_exact]
  - dataset: cifar100
    seed: [0, 1, 2]
    noise: 0.5
    loss: wswr
    loss.m: [1, 10, 100, 1000, 10000]
