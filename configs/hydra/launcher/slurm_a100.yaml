# A faster GPU needs more CPUs to feed it.
defaults:
  - slurm_v100

constraint: a100
cpus_per_task: 16
mem_gb: 64
