# Dou et al.: a step schedule with no steps.
_target_: seqdraw.schedules.stepped
name: constant
length: 40
warmup: 0
milestones: []
factor: 1.0
