# Liu et al., 2020, with their values for CIFAR-100. k only chooses the top-k accuracy that is reported.
_target_: seqdraw.losses.EarlyLearningLoss
name: elr
k: 5
momentum: 0.9 # their beta
strength: 7.0 # their lambda
