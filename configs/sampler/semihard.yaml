# Schroff et al., 2015.
_target_: seqdraw.samplers.SemihardSampler
name: semihard
margin: 0.2
