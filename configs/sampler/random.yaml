# Any negative.
_target_: seqdraw.samplers.RandomSampler
name: random
