# Copy to slurm/local.yaml, which git ignores. Any key of Hydra's SLURM launcher goes here.
partition: gpu
account: my-lab

# A preset's section wins over the keys above. This site names GPUs by gres, not by feature:
slurm_a100:
  partition: gpu-large
  constraint: null
  gpus_per_node: null
  gres: gpu:a100:1 # with several tasks a node, the count rises to one for each
