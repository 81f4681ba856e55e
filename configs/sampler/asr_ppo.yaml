# Dou et al., Section 4. docs/asr.md says which values are theirs, PADS's or ours.
_target_: seqdraw.samplers.ASRSampler
name: asr_ppo
learner: ppo
init: normal_low # or normal_high, uniform_low, uniform_high, distance, random
interval: 30
learning_rate: 1.0e-3
reward: normalized # or sign
state: full # or score
recall_weight: 1.0
nmi_weight: 1.0
f1_weight: 0.0
same_class_negatives: false
