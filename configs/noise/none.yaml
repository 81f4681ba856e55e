# Clean labels. noise=0.5 is noise.rate=0.5, of this kind.
_target_: seqdraw.data.noise.${.kind} # so that noise.kind=symmetric works too
kind: superclass
rate: null # no noise model is chosen
