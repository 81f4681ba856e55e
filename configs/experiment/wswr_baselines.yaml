# Ours: what the bias of the printed baseline does, in the settings of Tables 2 and 3 of Feng et al.
grids:
  - &sampled
    dataset: cifar100
    seed: [0, 1, 2]
    noise: 0.5
    loss.k: 5
    loss: wswr
    loss.baseline: [paper, unbiased]
  - {<<: *sampled, noise: 1, loss.k: 50}
  - {dataset: cifar100, seed: [0, 1, 2], noise: 0.5, loss.k: 5, loss: wswr_exact}
  - {dataset: cifar100, seed: [0, 1, 2], noise: 1, loss.k: 50, loss: wswr_exact}
