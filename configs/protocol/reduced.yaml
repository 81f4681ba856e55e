# @package _global_
# A whole, small network trains on less data. Its values for each data set and task are in reduced/.
protocol: reduced
