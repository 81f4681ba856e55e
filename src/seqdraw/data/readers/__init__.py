"""One function per data set, each `(data_dir, cache_dir, **its own arguments) -> ImageData`."""

from seqdraw.data.readers.cars import read_cars
from seqdraw.data.readers.cifar10 import read_cifar10
from seqdraw.data.readers.cifar100 import read_cifar100
from seqdraw.data.readers.cub import read_cub
from seqdraw.data.readers.demo import read_demo
from seqdraw.data.readers.imagenet import read_imagenet
from seqdraw.data.readers.omniglot import read_omniglot
from seqdraw.data.readers.own.folder import read_folder
from seqdraw.data.readers.own.table import read_table
from seqdraw.data.readers.sop import read_sop

__all__ = [
    "read_cars",
    "read_cifar10",
    "read_cifar100",
    "read_cub",
    "read_demo",
    "read_folder",
    "read_imagenet",
    "read_omniglot",
    "read_sop",
    "read_table",
]
