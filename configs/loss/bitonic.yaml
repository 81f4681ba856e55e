# Petersen et al., 2022. null is uniform for p_k, and their CIFAR-100 value for the inverse temperature.
_target_: seqdraw.losses.RelaxedTopKLoss
name: bitonic
sorter: bitonic
k: 5
p_k: null
inverse_temperature: null
temperature: 1.0
q: 0.0
label_smoothing: 0.0
weight: null # or a weight for each class
