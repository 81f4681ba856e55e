# Feng et al., Table 4: subsets of ImageNet. wswr_exact is ours.
grids:
  - dataset: imagenet
    dataset.fraction: [0.05, 0.1, 0.25, 0.5, 1]
    loss: [ce, svm, wswr_exact]
  - dataset: imagenet
    dataset.fraction: [0.05, 0.1, 0.25, 0.5, 1]
    loss: wswr
    loss.m: [100, 1000]
