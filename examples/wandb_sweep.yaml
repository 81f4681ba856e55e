# wandb sweep examples/wandb_sweep.yaml, then wandb agent with the id that it prints.
program: train.py
method: bayes
run_cap: 20
metric: {name: objective, goal: maximize}
parameters:
  optimizer.lr: {distribution: log_uniform_values, min: 0.01, max: 0.5}
  loss.temperature: {distribution: log_uniform_values, min: 1, max: 16}
  noise: {value: 0.5}
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - loss=wswr_exact
  - dataset.val_fraction=0.1
  - objective=val_top5
  - ${args_no_hyphens}
