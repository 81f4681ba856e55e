# @package _global_
# Ours. An epoch has more steps than on CUB, so the policy is updated less often.
defaults:
  - retrieval
  - _self_

tuned:
  asr: {interval: 6}
