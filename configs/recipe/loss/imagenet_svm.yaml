# @package loss
# Berrada et al.'s value for ImageNet. The optimiser stays that of Feng et al.
tau: 0.1
