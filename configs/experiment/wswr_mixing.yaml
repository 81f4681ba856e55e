# Ours: can one loss win both top-1 and top-5 on clean labels? Compare these on their validation scores alone.
grids:
  - dataset: cifar100
    dataset.val_fraction: 0.1
    loss: wswr_exact
    loss.p_k: [[0.5, 0, 0, 0, 0.5], [0.9, 0, 0, 0, 0.1], [0.2, 0.2, 0.2, 0.2, 0.2]]
