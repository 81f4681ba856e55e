# Ours: whether a top-k loss helps on a long tail, as Garcin et al. (2022) report. Nothing is tuned.
grids:
  - &long_tail
    dataset: cifar100
    dataset.imbalance: 100
    dataset.fraction: 1
    protocol: laptop
    seed: [0, 1, 2]
    loss: [ce, logit_adjusted, noised_topk, wswr_exact]
  - {<<: *long_tail, loss: wswr_exact, loss.weight: balanced}

table:
  title: "Ours: a long-tailed CIFAR-100"
  metrics: [top1, top5, many_top1, medium_top1, few_top1]
  baseline: ce
  names:
    ce: Cross-entropy
    logit_adjusted: Logit adjustment
    noised_topk: Noised top-k
    wswr_exact: Exact WSWR
    wswr_exact (weight=balanced): Exact WSWR, balanced
  notes: Test accuracy in percent. The many, medium and few classes have over 100, 20 to 100, and under 20 training images.
  plot: {x: method}
