"""CIFAR-10 (Krizhevsky, 2009)."""

from dataclasses import replace
from pathlib import Path

from seqdraw.data.disk.hosts import HubFiles, Link
from seqdraw.data.images import ImageData
from seqdraw.data.readers.cifar import Cifar, read_cifar

NAMES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_SHA256 = {
    "plain_text/train-00000-of-00001.parquet": ("8428b53a88a11ac374111006708df51469e315a22ac6d66470afd9c78d2ae883",),
    "plain_text/test-00000-of-00001.parquet": ("841389e6f2d64f28bf17310e430aebac20ec3ba611a3c5e231dc93c645ce84de",),
}
_ARCHIVE = "cifar-10-python.tar.gz"
SOURCES = (
    HubFiles("uoft-cs/cifar10", "0b2714987fa478483af9968de7c934580d0bb9a2", _SHA256),
    Link(f"https://www.cs.toronto.edu/~kriz/{_ARCHIVE}", _ARCHIVE, "c58f30108f718f92721af3b95e74349a"),
)
_FILES = {"train": tuple(f"data_batch_{number}" for number in range(1, 6)), "test": ("test_batch",)}


def read_cifar10(data_dir: Path, cache_dir: Path) -> ImageData:
    data = read_cifar(Cifar(NAMES, None, _FILES, ("label",), SOURCES), data_dir, cache_dir)
    return replace(data, places_in_files=None)  # Only CIFAR-100N's labels need them.
