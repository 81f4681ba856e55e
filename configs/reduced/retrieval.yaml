# What protocol=reduced changes, by data set. An experiment's axes and typed keys win.
# The interval is short, so that the policy still gets about the paper's 60 updates.
cub: &birds
  model: resnet18
  dataset.max_classes: 50
  dataset.image_size: 112
  optimizer.lr: 3.0e-5
  trainer.batch_size: 48
  trainer.epochs: 10
  sampler.interval: 4
cars:
  <<: *birds
  sampler.interval: 6
sop:
  <<: *birds
  dataset.max_classes: 500
folder: *birds
imagenet:
  <<: *birds
  dataset.fraction: 0.05
cifar100:
  model: small_cnn
  dataset.fraction: 0.1
  trainer.eval_every: 10
  sampler.interval: 15
