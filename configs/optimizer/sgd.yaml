# The task sets the rate and the weight decay.
_target_: torch.optim.SGD
name: sgd
momentum: 0.9
