# Berrada et al., 2018. On ImageNet, recipe/loss/ lowers tau.
_target_: seqdraw.losses.SmoothTopKSVMLoss
name: svm
k: 5
tau: 1.0
alpha: 1.0
