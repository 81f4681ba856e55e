# Ours: do the top-k losses still gain where they shape the features? A small network trains on a fifth of CIFAR-100.
grids:
  - &memorising # Cross-entropy fits most of the wrong labels.
    dataset: cifar100
    dataset.fraction: 0.2
    model: small_cnn
    noise: 0.5
    seed: [0, 1, 2]
    loss: [ce, wswr, wswr_exact]
    augment: none
    trainer.epochs: 40
    optimizer.weight_decay: 3.0e-3
    trainer.curve_points: 2
  - <<: *memorising # With the paper's augmentation it fits few of them.
    augment: paper
    trainer.epochs: 70
    optimizer.weight_decay: 2.0e-3

table:
  title: "Ours: a small network from scratch, at noise 0.5"
  metrics: [top1, top5, wrong_labels_fitted]
  baseline: ce
  notes: Test accuracy in percent, and the percentage of the changed training labels that the network predicts.
