# Ours: the exact loss over k = 1 and k = 5, with the weights that did best on validation in experiment=wswr_mixing.
_target_: seqdraw.losses.ExactWSWRLoss
name: wswr_mixed
k: 5
p_k: [0.9, 0, 0, 0, 0.1] # another k needs its own k weights
backend: auto # or numba, triton, torch
temperature: 1.0
q: 0.0
label_smoothing: 0.0
weight: null # or a weight for each class
