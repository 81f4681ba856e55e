# Ours: does the ranking of the losses depend on the weight decay that they share? 1.5e-3 is protocol=laptop's own.
grids:
  - dataset: cifar100
    protocol: laptop
    seed: [0, 1, 2]
    noise: 0.5
    loss: [ce, svm, softsort, wswr]
    optimizer.weight_decay: [1.0e-4, 4.0e-4, 1.5e-3, 3.0e-3, 6.0e-3]

table:
  title: "Ours: accuracy against weight decay, at noise 0.5"
  rows: optimizer.weight_decay
  columns: method
  metrics: [top1, top5]
  plot: {x: optimizer.weight_decay, label: weight decay, log: true}
  notes: Test accuracy in percent.
