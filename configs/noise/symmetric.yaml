# A uniform label from all classes, possibly the true one.
_target_: seqdraw.data.noise.${.kind}
kind: symmetric
rate: 0.5
