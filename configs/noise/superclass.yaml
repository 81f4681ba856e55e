# Feng et al., Section 5.2: a uniform label from the same superclass, possibly the true one.
kind: superclass
rate: 0.5
