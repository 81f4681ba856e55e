# Apart from config.yaml, whose own overrides an experiment could not override.
defaults:
  - _self_
  - override hydra/sweeper: grids
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

# A run's folder depends on its settings, so Hydra's time-stamped folders and logs are off.
hydra:
  output_subdir: null
  job:
    name: seqdraw
  run:
    dir: .
  sweep:
    dir: ${out_dir}
    subdir: ""
  callbacks:
    direction: {_target_: seqdraw.config.directions.ObjectivesDirection}
  help:
    app_name: seqdraw
    header: |
      seqdraw trains a run, a sweep (-m) or a paper's table.

        train.py loss=wswr noise=0.5
        train.py -m loss=ce,wswr_exact noise=0,0.5 seed=0,1,2
        train.py experiment=wswr_table1 protocol=laptop dry_run=true
    footer: |
      noise is also any number from 0 to 1.
      --cfg job prints a run's config; --hydra-help lists Hydra's flags.
