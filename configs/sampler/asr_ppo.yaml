# Dou et al., Section 4.
defaults:
  - asr_frozen
  - _self_

name: asr_ppo
learner: ppo
ppo: lagged # or replay
