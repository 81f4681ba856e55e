# For model.frozen=true: Gaussian noise on the features, as a share of each one's deviation.
defaults:
  - paper
  - _self_

name: jitter
inputs:
  _target_: seqdraw.data.on_device.Jitter
  deviation: 0.3
