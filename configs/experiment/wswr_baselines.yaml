# Ours: what the bias of the printed baseline does, in the settings of Tables 2 and 3 of Feng et al.
grids:
  - &sampled
    dataset: cifar100
    seed: [0, 1, 2]
    noise: 0.5
    loss.k: 5
    loss: wswr
    loss.baseline: [paper, unbiased]
    trainer.curve_points: 10
  - {<<: *sampled, noise: 1, loss.k: 50}
  - {dataset: cifar100, seed: [0, 1, 2], noise: 0.5, loss.k: 5, loss: wswr_exact, trainer.curve_points: 10}
  - {dataset: cifar100, seed: [0, 1, 2], noise: 1, loss.k: 50, loss: wswr_exact, trainer.curve_points: 10}

table:
  title: "Ours: the printed baseline, the unbiased one and the exact loss"
  metrics: [top1, top5, top50]
  baseline: wswr_exact
  notes: Test accuracy in percent. Plain wswr has the baseline that the paper prints.
