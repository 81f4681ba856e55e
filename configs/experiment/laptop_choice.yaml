# Ours: four set-ups for protocol=laptop, on validation images and a seed that no test uses. No WSWR loss takes part.
# The one whose ranking of these baselines agrees best with Feng et al.'s Table 1 wins; of equals, the cheapest.
grids:
  - &baselines
    dataset: cifar100
    protocol: laptop
    dataset.val_fraction: 0.1
    dataset.fraction: 0.2222 # of the 45,000 that are left, which is the protocol's 10,000
    seed: 100
    noise: [0, 0.5]
    loss: [ce, svm, softsort, neuralsort]
    model.head_width: 384
    trainer.epochs: 80
    trainer.eval_every: 100
    optimizer.weight_decay: 3.0e-3
  - {<<: *baselines, optimizer.weight_decay: 1.5e-3}
  - {<<: *baselines, trainer.epochs: 60, optimizer.weight_decay: 4.0e-3}
  - {<<: *baselines, model.head_width: 256, trainer.epochs: 100, optimizer.weight_decay: 2.5e-3}

table:
  title: "Ours: choosing protocol=laptop, on validation"
  columns: [metric, noise]
  metrics: [val_top1, val_top5]
  notes: Accuracy in percent.
