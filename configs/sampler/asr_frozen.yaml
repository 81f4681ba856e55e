# Our control: the first histogram, never changed.
defaults:
  - asr_ppo
  - _self_

name: asr_frozen
learner: frozen
