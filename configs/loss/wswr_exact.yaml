# Ours: Equation 2 of Feng et al. without sampling.
_target_: seqdraw.losses.ExactWSWRLoss
name: wswr_exact
k: 5
p_k: null # or k weights, such as [0.5,0,0,0,0.5]
backend: auto # or numba, triton, torch
