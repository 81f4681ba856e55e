# Feng et al., Sections 4.3, 4.4 and 5.1.
_target_: seqdraw.losses.WSWRLoss
name: wswr
k: 5
m: 100
reward: learnable # or deterministic
baseline: paper # or unbiased, none
backend: auto # or numba, torch
temperature: 1.0
q: 0.0
label_smoothing: 0.0
weight: null # or a weight for each class
