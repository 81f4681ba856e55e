# Loshchilov and Hutter, 2019, with the decay that is usual for images.
_target_: torch.optim.AdamW
name: adamw
lr: ${oc.select:tuned.adamw.lr,1.0e-3}
weight_decay: ${oc.select:tuned.adamw.weight_decay,0.05}
