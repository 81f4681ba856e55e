# @package _global_
# The task's defaults are the paper's.
paper:
  trainer.epochs: [150]
