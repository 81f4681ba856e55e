# Krizhevsky, 2009. The mean and deviation are the usual ones, of its training images.
_target_: seqdraw.data.readers.read_cifar10
name: cifar10
num_classes: 10
image_size: 32
mean: [0.4914, 0.4822, 0.4465]
std: [0.2470, 0.2435, 0.2616]
