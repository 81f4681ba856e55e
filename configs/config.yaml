# Later entries win. An entry chooses only among those above it: the data set its model and loss,
# and the loss its task. A typed choice wins over all.
defaults:
  - hydra_settings
  - _self_
  - optimizer: sgd
  - schedule: step
  - augment: paper
  - sampler: none
  - algorithm: none
  - noise: none
  - model: resnet18
  - task: classification
  - loss: wswr
  - dataset: cifar100
  - optional recipe: ${dataset}_${task}
  - optional recipe/loss: ${dataset}_${loss}
  - optional recipe/sampler: ${dataset}_${sampler}
  - optional recipe/task_sampler: ${task}_${sampler}
  - optional recipe/loss_sampler: ${loss}_${sampler}
  - experiment: null
  - protocol: paper

data_dir: ${oc.env:SEQDRAW_DATA,data}
out_dir: runs
cache_dir: ${oc.env:SEQDRAW_CACHE,${oc.env:XDG_CACHE_HOME,'~/.cache'}/seqdraw}
seed: 0
tag: null # free text; another tag is another run
rerun: false # set an existing run aside and start afresh
reuse: false # take a stored run although code that it uses has been edited
dry_run: false # list the runs and the steps that are left
fetch: false # download and index data and weights, then stop; nothing else downloads ImageNet
protocol: paper # each file in protocol/ writes its name here, as the run's label
objective: null # the metric that a job returns to a sweeper; null is the first validation metric
runs_per_gpu: 1 # for hydra/launcher=local_gpus and the SLURM presets

# Values for an option, in case it is the one chosen: tuned.sgd.lr is SGD's rate, and leaves Adam's alone.
tuned: {}

model:
  frozen: false # embed the images once with the pretrained network, and train only a head
  head_width: 0 # of that head's hidden layers; 0 makes it linear
  head_depth: 1 # how many hidden layers
  head_components: 0 # the head sees only this many principal axes of the features; 0 is all of them
  head_unit_length: false # centre the features and scale each image's to length 1, in place of standardising them
  head_calibrated: false # scale the logits so that confidence matches accuracy, fitted out of fold

dataset:
  has_superclasses: false
  synthetic: false
  tasks: null # or a list of the only tasks that it serves
  image_size: 224
  mean: null # null is the pretrained weights' own, else ImageNet's
  std: null
  square_test_resize: false # resize both sides of a test image, not the shorter one
  fraction: 1.0 # of each class's training images
  imbalance: 1.0 # makes the training set long-tailed: its largest class over its smallest
  max_classes: null # keep only the first classes
  classes: null # a file that lists the only classes to keep
  val_fraction: 0.0
  val_whole_classes: false # for retrieval: hold classes out, not images
  val_last_classes: false # those classes are the last ones, and not drawn at random
  unseen_classes: null # for retrieval: true tests on half of the classes, false on all; null keeps a split that you gave
  split_seed: 0
  skip_broken: false

optimizer:
  decay_norms_and_biases: true # false spares those, and position embeddings, from weight decay

noise:
  rate: 1.0 # the chance that a label is replaced by the noise model's; noise=0.5 is noise.rate=0.5
  validation: false # true gives the validation labels the same noise

# Scores besides the task's own, a line each, as in task/classification.yaml.
metrics: {}

trainer:
  eval_every: 1
  curve_points: null # score at most this often in all, unless patience needs every score; no part of a run's name
  patience: null # stop after this many evaluations with no better validation score, and keep the best weights
  monitor: null # the metric that patience follows; null is the first validation metric
  ema: null # a decay such as 0.99: an average of the weights is then what is scored, stopped on and stored
  ema_warmup: true # the decay rises to that value, so that the first steps do not outlast a short run
  grad_clip: null # the largest norm of a step's gradient
  grad_accum_steps: 1 # cuts each batch into this many passes, to save memory
  device: auto
  precision: auto # or fp32, bf16, fp16
  compile: false
  graph: auto # or true, false: replay the whole step as a CUDA graph
  workers: null # processes that decode images; null follows the CPUs allocated
  checkpoint_minutes: 10 # between checkpoints; a signal and the end write one too
  plots: true # the pictures in the run's folder

wandb:
  mode: auto # online when logged in, else offline; or disabled
  project: null # null leaves these to W&B's own variables; the project is then seqdraw
  name: null
  tags: []
  entity: null
  group: null
