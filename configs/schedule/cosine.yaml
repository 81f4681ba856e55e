# Loshchilov and Hutter, 2017. In epochs of a run of this length, scaled to trainer.epochs.
_target_: seqdraw.schedules.cosine
name: cosine
length: 100
warmup: 5
floor: 0.0 # the last rate, as a share of the first
