# @package sampler
# The demo has few steps.
interval: 5
