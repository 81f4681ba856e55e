# @package _global_
# Without this file, classification.yaml would apply.
refusal: protocol=features would mislead on CIFAR-100, where it ranks the losses unlike the paper. Use protocol=laptop.
