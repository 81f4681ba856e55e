# Ours: the exact loss, half for k = 1 and half for k = 5, and bounded so that a wrong label stops pulling.
_target_: seqdraw.losses.ExactWSWRLoss
name: wswr_bounded
k: 5
p_k: [0.5, 0, 0, 0, 0.5] # another k needs its own k weights
backend: auto # or numba, triton, torch
temperature: 1.0
q: 0.5
label_smoothing: 0.0
weight: null # or a weight for each class
