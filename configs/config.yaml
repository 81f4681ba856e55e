# Later entries win. An entry chooses only among those above it: the data set its model and loss,
# and the loss its task. A typed choice wins over all.
defaults:
  - schema
  - _self_
  - optimizer: sgd
  - sampler: none
  - noise: none
  - model: resnet18
  - task: classification
  - loss: wswr
  - dataset: cifar100
  - optional recipe: ${dataset}_${task}
  - optional recipe/loss: ${dataset}_${loss}
  - optional recipe/sampler: ${dataset}_${sampler}
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

data_dir: ${oc.env:SEQDRAW_DATA,data}
out_dir: runs
cache_dir: ${oc.env:SEQDRAW_CACHE,${oc.env:XDG_CACHE_HOME,'~/.cache'}/seqdraw}
seed: 0
tag: null # free text; another tag is another run
rerun: false # set an existing run aside and start afresh
dry_run: false # list the runs and the steps that are left
fetch: false # download and index data and weights, then stop
protocol: paper # or reduced
runs_per_gpu: 1 # for hydra/launcher=local_gpus and the SLURM presets
paper: null # set by a paper's recipe: the other values that its tables use

dataset:
  has_superclasses: false
  synthetic: false
  tasks: [classification, retrieval]
  image_size: 224
  mean: [0.485, 0.456, 0.406] # ImageNet's
  std: [0.229, 0.224, 0.225]
  square_test_resize: false # resize both sides of a test image, not the shorter one
  fraction: 1.0 # of each class's training images
  max_classes: null # keep only the first classes
  val_fraction: 0.0
  val_whole_classes: false # for retrieval: hold classes out, not images
  split_seed: 0
  skip_broken: false

trainer:
  eval_every: 1
  device: auto
  precision: auto # or fp32, bf16, fp16
  compile: false
  workers: null # processes that decode images; null follows the CPUs allocated
  checkpoint_minutes: 10 # inside an epoch; each epoch ends with a checkpoint anyway

wandb:
  mode: auto # online when logged in, else offline; or disabled
  project: null # null leaves these to W&B's own variables; the project is then seqdraw
  name: null
  tags: []
  entity: null
  group: null

# A run's folder depends on its settings, so Hydra's time-stamped folders and logs are off.
hydra:
  output_subdir: null
  sweep:
    dir: ${out_dir}
    subdir: ""
  help:
    app_name: seqdraw
    header: |
      seqdraw trains a run, a sweep (-m) or a paper's table.

        train.py loss=wswr noise=0.5
        train.py -m loss=ce,wswr_exact noise=0,0.5 seed=0,1,2
        train.py experiment=wswr_table1 protocol=reduced dry_run=true
    footer: |
      noise is also any number from 0 to 1, and protocol is paper or reduced.
      --cfg job prints a run's config; --hydra-help lists Hydra's flags.
