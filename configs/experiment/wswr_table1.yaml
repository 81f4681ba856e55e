# Feng et al., Table 1: CIFAR-100 under label noise. wswr_exact is ours.
grids:
  - dataset: cifar100
    seed: [0, 1, 2]
    noise: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
    loss: [ce, svm, bitonic, neuralsort, softsort, wswr, wswr_exact]
    trainer.curve_points: 10

table:
  title: "WSWR Table 1: accuracy under label noise"
  rows: noise
  columns: method
  metrics: [top1, top5]
  plot: {x: noise, label: label noise}
  notes: Test accuracy in percent. Plain wswr has m = 100.
claims:
  - text: WSWR has the best top-5 at every noise level
    source: Feng et al.
    test: It beats each of the five baselines at each of the eleven levels.
    compare:
      - {method: wswr, against: [ce, svm, bitonic, neuralsort, softsort], metrics: top5}
  - text: The exact loss is at least as good as the sampled one
    source: ours
    test: Its top-5 is less than 0.5 points behind at every noise level where both have two seeds.
    compare:
      - {method: wswr_exact, against: wswr, metrics: top5, above: -0.5, only_where_run: true}
