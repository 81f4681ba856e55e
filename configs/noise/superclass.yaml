# Feng et al., Section 5.2: a uniform label from the same superclass, possibly the true one.
_target_: seqdraw.data.noise.${.kind}
kind: superclass
rate: 0.5
