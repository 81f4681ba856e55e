# Ours: top-k losses and the usual rivals, on the paper's noise and on human labels, of which 40% are wrong in both.
# Each runs to the last epoch, and with averaged weights that are stopped on noisy validation labels.
# No loss is tuned: docs/losses.md says which settings are its authors'. noise=human needs CIFAR-100_human.pt in data_dir.
grids:
  - &last_epoch
    dataset: cifar100
    dataset.val_fraction: 0.1
    noise.validation: true
    seed: [0, 1, 2]
    noise: [0.5, human]
    loss: [ce, svm, wswr, wswr_exact, wswr_bounded, gce, sce, elr, logit_adjusted, noised_topk]
    trainer.curve_points: 10
  - &stopped
    <<: *last_epoch
    trainer.ema: 0.99
    trainer.ema_warmup: false # as the stored results have it
    trainer.patience: 10
    trainer.eval_every: 1
    trainer.curve_points: null
  # Co-teaching is told the share of wrong labels, which no other entry is.
  - <<: *last_epoch
    loss: [ce, wswr_exact]
    algorithm: [coteaching, sam]
  - <<: *stopped
    loss: [ce, wswr_exact]
    algorithm: [coteaching, sam]

laptop:
  controls: # Logistic regression on the features that the others' heads see a part of.
    - <<: *last_epoch
      recipe: probe
      loss: ce
      loss.k: 5
      model.head_width: 0
      model.head_depth: 1
      model.head_components: 0
      model.head_calibrated: false # It changes no accuracy.
      augment: none
      trainer.epochs: 100

table:
  title: "Ours: noisy labels, with no clean ones to stop on"
  method_keys: [trainer.ema, trainer.patience]
  controls:
    probe: {loss: ce, optimizer: ridge, optimizer.c: 2, model.head_width: 0, model.head_components: 0, trainer.ema: null}
  metrics: [top1, top5, nll, ece, wrong_labels_fitted]
  baseline: ce (trainer.ema=0.99, trainer.patience=10)
  notes: Scores on the clean test images, in percent but for NLL. No choice was made on a clean label.
claims:
  - text: Cross-entropy, averaged and stopped early, is within a point of every entry
    source: ours
    test: In top-1 and in top-5 it is less than a point behind each other entry, with and without the same help.
    compare:
      - method: ce (trainer.ema=0.99, trainer.patience=10)
        against:
          - ce
          - svm
          - wswr
          - wswr_exact
          - wswr_bounded
          - gce
          - sce
          - elr
          - logit_adjusted
          - noised_topk
          - ce + coteaching
          - ce + sam
          - wswr_exact + coteaching
          - wswr_exact + sam
          - svm (trainer.ema=0.99, trainer.patience=10)
          - wswr (trainer.ema=0.99, trainer.patience=10)
          - wswr_exact (trainer.ema=0.99, trainer.patience=10)
          - wswr_bounded (trainer.ema=0.99, trainer.patience=10)
          - gce (trainer.ema=0.99, trainer.patience=10)
          - sce (trainer.ema=0.99, trainer.patience=10)
          - elr (trainer.ema=0.99, trainer.patience=10)
          - logit_adjusted (trainer.ema=0.99, trainer.patience=10)
          - noised_topk (trainer.ema=0.99, trainer.patience=10)
          - ce + coteaching (trainer.ema=0.99, trainer.patience=10)
          - ce + sam (trainer.ema=0.99, trainer.patience=10)
          - wswr_exact + coteaching (trainer.ema=0.99, trainer.patience=10)
          - wswr_exact + sam (trainer.ema=0.99, trainer.patience=10)
        metrics: [top1, top5]
        above: -1
