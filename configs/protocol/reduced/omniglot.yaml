# @package _global_
# It is small already, so nothing changes.
