# @package sampler
# PADS's value for SOP.
interval: 60
