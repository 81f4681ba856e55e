# Han et al., 2018: a label becomes the next class.
_target_: seqdraw.data.noise.pair
kind: pair
rate: 0.45
