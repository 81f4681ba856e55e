# Krizhevsky, 2009. The mean and deviation are those of its training images.
_target_: seqdraw.data.readers.read_cifar100
name: cifar100
num_classes: 100
has_superclasses: true
image_size: 32
mean: [0.5071, 0.4865, 0.4409]
std: [0.2673, 0.2564, 0.2762]
