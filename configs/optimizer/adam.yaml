# The task sets the rate and the weight decay.
_target_: torch.optim.Adam
name: adam
