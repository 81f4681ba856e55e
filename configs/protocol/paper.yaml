# @package _global_
# The recipe at full size, with nothing changed.
