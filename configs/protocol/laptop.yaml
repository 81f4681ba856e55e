# @package _global_
# A head on frozen features that ranks the losses much as Feng et al. do. Its values are in laptop/.
protocol: laptop
