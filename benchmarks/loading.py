"""Decoding and augmenting image files, and the index of an ImageNet-sized tree."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.measure import Row, Setup, bounded, compare, in_fresh_process, race
from seqdraw.data.batching import in_batches
from seqdraw.data.disk.archives import unpacked
from seqdraw.data.disk.image_writer import writing_images
from seqdraw.data.disk.listing import cached_split, class_entries, file_split, subfolders
from seqdraw.data.images import ImageFiles, Split
from seqdraw.data.loaders import Loader, Pipeline, augmentation_keys
from seqdraw.data.readers import read_imagenet
from seqdraw.engine import hardware
from seqdraw.streams import stream
from seqdraw.tasks.runtime import Runtime

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
IMAGENET_SIZE = 1_281_167
_PACK_ROUNDS = 6


def loaders(setup: Setup) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        made = generated_photos(Path(scratch, "made"))
        yield in_fresh_process(_race_loaders, "generated 500 x 375 JPEGs", made, setup)
        if setup.data_dir and (sample := setup.data_dir / "imagenet" / "val_sample.tgz").is_file():
            yield in_fresh_process(_race_loaders, "the ImageNet sample", unpacked(sample, Path(scratch)) / "val", setup)
    yield from _packs(setup)


def _packs(setup: Setup) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        name, root = "generated 500 x 375 JPEGs", generated_photos(Path(scratch, "made"))
        yield in_fresh_process(_race_pack_and_folder, name, root, Path(scratch, "first"))
        if setup.data_dir and (sample := setup.data_dir / "imagenet" / "val_sample.tgz").is_file():
            name, root = "the ImageNet sample", unpacked(sample, Path(scratch)) / "val"
            yield in_fresh_process(_race_pack_and_folder, name, root, Path(scratch, "second"))


def _race_pack_and_folder(name: str, root: Path, scratch: Path) -> Row:
    """In CPU time and without workers. The two take turns at every batch, so that other programs slow both alike."""
    torch.set_num_threads(1)
    entries = class_entries([(folder, 0) for folder in subfolders(root)], root)
    splits = []
    for is_packed in (True, False):
        folder = scratch / str(is_packed)
        folder.mkdir(parents=True)
        with writing_images(name, folder, 0, is_packed) as writer:
            for path, _ in entries:
                writer.add(path, (root / path).read_bytes())
        splits.append(file_split(folder, [(location, 0) for location in writer.locations]))
    loaders = [Loader(split, Pipeline(224, MEAN, STD)) for split in splits]
    batches = in_batches(stream(0).permutation(len(entries)), 32)
    seconds = np.zeros((_PACK_ROUNDS, len(batches), 2))
    for repeat in range(_PACK_ROUNDS):
        running = [loader.batches(batches, augmentation_keys(batches, stream(0))) for loader in loaders]
        for step in range(len(batches)):
            for which in (0, 1) if (repeat + step) % 2 else (1, 0):
                started = time.process_time()
                next(running[which])
                seconds[repeat, step, which] = time.process_time() - started
    # Decoding takes nearly all the time, so the ratio is about 1, and its third digit is noise.
    ratio = round(float(np.median(seconds[..., 0] / seconds[..., 1])), 2)
    return bounded(f"loading {name} from a pack, over the CPU time from a folder", ratio, "x", at_most=1)


def generated_photos(root: Path) -> Path:
    """Blurred noise, which compresses to about 110 kB, like an ImageNet photo."""
    (root / "a").mkdir(parents=True)
    for number in range(32):
        noise = Image.fromarray(stream(number).randint(0, 256, (190, 250, 3), np.uint8))
        noise.resize((500, 375), Image.Resampling.BILINEAR).save(root / "a" / f"{number}.jpg", quality=90)
    for number in range(32, 1024):
        os.link(root / "a" / f"{number % 32}.jpg", root / "a" / f"{number}.jpg")
    return root


def _race_loaders(name: str, root: Path, setup: Setup) -> Row:
    """Both under the settings of a training process."""
    hardware.prepare(Runtime(setup.device))
    multiprocessing.set_start_method("fork", force=True)
    workers = hardware.default_workers(setup.device)
    split = file_split(root, class_entries([(folder, 0) for folder in subfolders(root)], root))
    ours = Loader(split, Pipeline(224, MEAN, STD, device=setup.device, workers=workers))
    batches = in_batches(np.arange(len(split)), 32)
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    images = ImageFolder(root, transforms.Compose([*steps, transforms.Normalize(MEAN, STD)]))
    peer = DataLoader(images, 32, shuffle=True, num_workers=workers, pin_memory=setup.device.type == "cuda")
    cases: dict[str, Callable[[], object]] = {
        "ours": lambda: sum(1 for _ in ours.batches(batches, augmentation_keys(batches, stream(0)))),
        "peer": lambda: sum(len(batch.to(setup.device)) for batch, _ in peer),
    }
    costs = race(cases, setup, rounds=5)
    return compare(f"loading {name}, {workers} workers", costs["ours"], "ImageFolder with PIL", costs["peer"], 1.3)


def index(setup: Setup) -> Iterator[Row]:
    """The tree has ImageNet's folders but no images: the index is put straight into the cache."""
    labels = np.sort(np.arange(IMAGENET_SIZE) % 1000)
    paths = [f"train/n{label:08d}/n{label:08d}_{number}.JPEG" for number, label in enumerate(labels.tolist())]
    with tempfile.TemporaryDirectory() as scratch:
        root, cache = Path(scratch, "imagenet"), Path(scratch, "cache")
        for folder in (root / split / f"n{label:08d}" for split in ("train", "val") for label in range(1000)):
            folder.mkdir(parents=True)
        listed = Split(ImageFiles.pack(root, paths, np.ones(len(paths))), labels)
        cached_split(root, cache, subfolders(root / "train"), lambda: listed)
        read_imagenet(root, cache)
        started = time.perf_counter()
        data = read_imagenet(root, cache)
        files = data.train.images
        assert data.fingerprint and isinstance(files, ImageFiles) and len(files) == IMAGENET_SIZE
        yield bounded("opening the cached index of 1.28 million images", time.perf_counter() - started, "s", at_most=2)
    yield bounded("a worker's growth over an epoch of its paths", _worker_growth(files.location), "MB", at_most=5)
    yield bounded("the same with a list of strings", _worker_growth(paths.__getitem__), "MB")


class _PrivateMemory(Dataset[float]):
    """Looks up a batch of paths, as the loader does, and reports the memory that only this worker holds."""

    def __init__(self, path_of: Callable[[int], object]) -> None:
        self.path_of, self.batches = path_of, np.array_split(stream(0).permutation(IMAGENET_SIZE), 200)

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, step: int) -> float:
        for image in self.batches[step]:
            self.path_of(image)
        return psutil.Process().memory_full_info().uss / 1e6


def _worker_growth(path_of: Callable[[int], object]) -> float:
    sizes = list(DataLoader(_PrivateMemory(path_of), None, num_workers=1, generator=torch.Generator()))
    return sizes[-1] - sizes[0]
