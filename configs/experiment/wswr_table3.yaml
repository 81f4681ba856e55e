# Feng et al., Table 3: k = 50. wswr_exact is ours.
grids:
  - dataset: cifar100
    seed: [0, 1, 2]
    noise: 1
    loss: [ce, svm, bitonic, neuralsort, softsort, wswr, wswr_exact]
    loss.k: 50
    trainer.curve_points: 10

table:
  title: "WSWR Table 3: k = 50, at noise 1"
  metrics: [top1, top50, steps_per_second, steps_per_second/ce]
  plot: {x: method}
  notes: Test accuracy in percent. Plain wswr has m = 100. The paper's speeds are on a V100, and are never scored.
claims:
  - text: WSWR is stable at k = 50
    source: Feng et al.
    test: No run of it diverges, its top-50 beats every baseline's, and its top-1 beats every top-k baseline's.
    compare:
      - {method: wswr, against: [ce, svm, bitonic, neuralsort, softsort], metrics: top50}
      - {method: wswr, against: [svm, bitonic, neuralsort, softsort], metrics: top1}
      - {method: wswr, never_diverges: true}
