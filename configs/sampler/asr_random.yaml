# Our control: factors drawn uniformly.
defaults:
  - asr_ppo
  - _self_

name: asr_random
learner: random
