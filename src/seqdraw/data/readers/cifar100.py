"""CIFAR-100 (Krizhevsky, 2009)."""

from pathlib import Path

from seqdraw.data.disk.hosts import HubFiles, Link
from seqdraw.data.images import ImageData
from seqdraw.data.readers.cifar import Cifar, read_cifar
from seqdraw.data.readers.cifar100_classes import NAMES, SUPERCLASSES

URL = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
MD5 = "eb9058c3a382ffc7106e4002c42a8d85"
# The same archive on Hugging Face, which is tried first because Toronto's server is slow.
MIRROR = ("nakroy/cifar100-python", "201a32345d2c6b970e1a36c582930c83e09c96d2")
_ARCHIVE = "cifar-100-python.tar.gz"


def read_cifar100(data_dir: Path, cache_dir: Path) -> ImageData:
    sources = (HubFiles(*MIRROR, {_ARCHIVE: (MD5,)}), Link(URL, _ARCHIVE, MD5))
    files: dict[str, tuple[str, ...]] = {"train": ("train",), "test": ("test",)}
    return read_cifar(Cifar(NAMES, SUPERCLASSES, files, ("fine_label", "coarse_label"), sources), data_dir, cache_dir)
