# Feng et al., Table 3: k = 50. wswr_exact is ours.
grids:
  - dataset: cifar100
    seed: [0, 1, 2]
    noise: 1
    loss: [ce, svm, bitonic, neuralsort, softsort, wswr, wswr_exact]
    loss.k: 50
