# Ours: Equation 2 of Feng et al. without sampling.
_target_: seqdraw.losses.ExactWSWRLoss
name: wswr_exact
k: 5
p_k: null # or k weights, such as [0.5,0,0,0,0.5]
backend: auto # or numba, triton, torch
temperature: 1.0
q: 0.0
label_smoothing: 0.0
weight: null # or a weight for each class
