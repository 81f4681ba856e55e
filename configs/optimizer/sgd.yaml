# Feng et al., Section 5.2.
_target_: torch.optim.SGD
name: sgd
lr: ${oc.select:tuned.sgd.lr,0.1}
momentum: 0.9
weight_decay: ${oc.select:tuned.sgd.weight_decay,1.0e-3}
