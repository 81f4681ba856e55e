# Our control: factors drawn uniformly.
defaults:
  - asr_frozen
  - _self_

name: asr_random
learner: random
