# Feng et al., Table 1: CIFAR-100 under label noise. wswr_exact is ours.
grids:
  - dataset: cifar100
    seed: [0, 1, 2]
    noise: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
    loss: [ce, svm, bitonic, neuralsort, softsort, wswr, wswr_exact]
