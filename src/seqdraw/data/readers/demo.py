"""A generated data set that needs no download. Its results say nothing about real images."""

from pathlib import Path

import numpy as np

from seqdraw.data.images import Array, ImageData, Split
from seqdraw.streams import stream

CLASSES, SUPERCLASSES, SIZE = 100, 20, 32


def read_demo(data_dir: Path, cache_dir: Path) -> ImageData:
    """Coarse colour blocks mark the superclass and finer ones the class, under clutter and noise.

    All arithmetic is on integers, so that every machine makes the same pixels.
    """
    random = stream(0, "demo")

    def blocks(count: int, cells: int, amplitude: int) -> Array:
        coarse = random.randint(-amplitude, amplitude + 1, (count, cells, cells, 3), dtype=np.int16)
        return coarse.repeat(SIZE // cells, 1).repeat(SIZE // cells, 2)

    superclasses = np.arange(CLASSES) // (CLASSES // SUPERCLASSES)
    patterns = 128 + blocks(SUPERCLASSES, 2, 55)[superclasses] + blocks(CLASSES, 4, 40)

    def split(per_class: int) -> Split:
        labels = np.arange(CLASSES).repeat(per_class)
        pixels = patterns[labels] + blocks(len(labels), 4, 35) + blocks(len(labels), SIZE, 30)
        return Split(pixels.clip(0, 255).astype(np.uint8), labels)

    names, origin = tuple(map(str, range(CLASSES))), "a generator"
    return ImageData(split(30), split(10), CLASSES, superclasses, class_names=names, origins=(origin, origin))
