# Menon et al., 2021, for classes of unequal size. k only chooses the top-k accuracy that is reported.
_target_: seqdraw.losses.LogitAdjustedLoss
name: logit_adjusted
k: 5
tau: 1.0
temperature: 1.0
q: 0.0
label_smoothing: 0.0
weight: null # or a weight for each class
