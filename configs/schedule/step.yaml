# Feng et al., Section 5.2. In epochs of a run of this length, scaled to trainer.epochs.
_target_: seqdraw.schedules.stepped
name: step
length: ${oc.select:tuned.step.length,200}
warmup: 1
milestones: ${oc.select:tuned.step.milestones,${oc.create:[60,120,160]}}
factor: ${oc.select:tuned.step.factor,0.2}
