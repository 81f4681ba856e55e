# The plain policy gradient.
defaults:
  - asr_frozen
  - _self_

name: asr_reinforce
learner: reinforce
