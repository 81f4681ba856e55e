# Ours: Table 1 of Feng et al., plus the winners of wswr_tuning.
grids:
  - dataset: cifar100
    seed: [0, 1, 2]
    noise: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
    loss: [ce, svm, bitonic, neuralsort, softsort, wswr, wswr_exact, wswr_robust, ce_robust, svm_tuned, softsort_tuned]
