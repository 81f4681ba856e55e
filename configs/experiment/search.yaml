# @package _global_
# An Optuna search, to copy for your own. It needs `pip install ".[search]"`.
defaults:
  - override /loss: wswr_exact
  - override /hydra/sweeper: optuna
  - override /hydra/hydra_logging: default # Optuna reports through it

dataset:
  val_fraction: 0.1
objective: val_top5
hydra:
  sweeper:
    direction: ${objective_direction:}
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0
    params:
      optimizer.lr: tag(log, interval(0.01, 0.5))
      loss.temperature: tag(log, interval(1, 16))
      loss.q: interval(0, 1)
