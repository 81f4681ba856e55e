# Ours: the README's advice, cross-entropy with averaged weights that is stopped early, at the noise levels of Table 1.
grids:
  - dataset: cifar100
    dataset.val_fraction: 0.1
    noise.validation: true
    seed: [0, 1, 2]
    noise: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
    loss: ce
    trainer.ema: 0.99
    trainer.ema_warmup: false # as the stored results have it
    trainer.patience: 10
    trainer.eval_every: 1

table:
  title: "Ours: cross-entropy, averaged and stopped early"
  rows: noise
  metrics: [top1, top5]
  plot: {x: noise, label: label noise}
  notes: Test accuracy in percent. A tenth of the training set validates, with labels as noisy as the rest.
