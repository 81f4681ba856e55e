# The plain policy gradient.
defaults:
  - asr_ppo
  - _self_

name: asr_reinforce
learner: reinforce
