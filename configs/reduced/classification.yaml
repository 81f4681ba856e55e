# What protocol=reduced changes, by data set. An experiment's axes and typed keys win.
# Less data, not fewer epochs: a top-k loss gains where cross-entropy has time to memorise the noise.
cifar100:
  model: small_cnn
  dataset.fraction: 0.06
  dataset.image_size: 16 # a third of the time, with as many weights to memorise in
  trainer.epochs: 130
  trainer.eval_every: 26
imagenet:
  model: small_cnn
  dataset.max_classes: 20
  dataset.image_size: 32
  trainer.epochs: 10
  trainer.batch_size: 128
  trainer.eval_every: 5
folder:
  model: small_cnn
  dataset.image_size: 32
  trainer.epochs: 30
