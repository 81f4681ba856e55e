# Clean labels. noise=0.5 is noise.rate=0.5, of this kind.
kind: superclass
rate: 0.0
