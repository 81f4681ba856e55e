# Kingma and Ba, 2015.
_target_: torch.optim.Adam
name: adam
lr: ${oc.select:tuned.adam.lr,1.0e-3}
weight_decay: ${oc.select:tuned.adam.weight_decay,0.0}
