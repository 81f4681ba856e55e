"""How the shard unpacker's time and memory grow with the number of shards, in each format."""

import io
import shutil
import statistics
import tarfile
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow
import pyarrow.parquet
import torch

from benchmarks.loading import generated_photos
from benchmarks.measure import Cost, Row, Setup, bounded, in_fresh_process, timed
from seqdraw.data.disk.archives import unpacked
from seqdraw.data.disk.shards import unpack
from seqdraw.data.readers.imagenet_shards import FORMATS

_FEW, _MANY = 2, 20  # shards
_IMAGES_A_SHARD, _ROWS_A_GROUP = 1000, 100
_ROUNDS = 5
# Each image's WordNet id and bytes.
_Images = list[tuple[str, bytes]]


def shards(setup: Setup) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        kind, images = _images(setup, Path(scratch))
        for form, (name, write) in _WRITERS.items():
            # Copies of one shard: each is read and unpacked for itself.
            files = [Path(scratch, name.format(number)) for number in range(_MANY)]
            write(files[0], images)
            for file in files[1:]:
                shutil.copyfile(files[0], file)
            few, many = _race(form, files)
            work = f"unpacking {_MANY} {form} shards of {_IMAGES_A_SHARD:,} {kind}, CPU time"
            yield bounded(work, many.seconds, "s")
            yield bounded(f"the same, over the time for {_FEW} shards", many.seconds / few.seconds, "x", at_most=11)
            if few.megabytes is not None and many.megabytes is not None:
                yield bounded(f"peak memory for {_FEW} shards", few.megabytes, "MB")
                yield bounded(f"more memory for {_MANY}", many.megabytes - few.megabytes, "MB", at_most=10)
            for file in files:
                file.unlink()


def _images(setup: Setup, scratch: Path) -> tuple[str, _Images]:
    if setup.data_dir and (sample := setup.data_dir / "imagenet" / "val_sample.tgz").is_file():
        kind, root = "ImageNet photos", unpacked(sample, scratch) / "val"
    else:
        kind, root = "generated JPEGs", generated_photos(scratch / "made")
    files = sorted(root.glob("*/*"))[:_IMAGES_A_SHARD]
    return kind, [(f"n{number:08}", file.read_bytes()) for number, file in enumerate(files)]


def _race(form: str, files: list[Path]) -> list[Cost]:
    """Memory is that of a fresh process for each size. The times are medians, and the sizes take turns."""
    sizes = (files[:_FEW], files)
    memory = [in_fresh_process(_unpack_afresh, form, size).megabytes for size in sizes]
    _unpack_afresh(form, files[:1])
    rounds = [[_unpack_afresh(form, size).seconds for size in sizes] for _ in range(_ROUNDS)]
    return [Cost(statistics.median(times), peak) for times, peak in zip(zip(*rounds, strict=True), memory, strict=True)]


def _unpack_afresh(form: str, files: list[Path]) -> Cost:
    """The time is the CPU's, with the kernel's share. The clock's would mostly measure the disk and other programs."""
    with tempfile.TemporaryDirectory() as cache:
        started = time.process_time()
        cost = timed(partial(unpack, [files], FORMATS[form].samples, Path(cache), packed=True), torch.device("cpu"))
        return Cost(time.process_time() - started, cost.megabytes)


def _write_parquet(file: Path, images: _Images) -> None:
    rows = [
        {"image": {"bytes": content, "path": f"{name}_0_{name}.JPEG"}, "label": label}
        for label, (name, content) in enumerate(images)
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file, row_group_size=_ROWS_A_GROUP)


def _write_flat_archive(file: Path, images: _Images) -> None:
    _write_tar(file, [(f"{name}_0_{name}.JPEG", content) for name, content in images])


def _write_webdataset(file: Path, images: _Images) -> None:
    members = []
    for label, (name, content) in enumerate(images):
        members += [(f"{name}_0.cls", b"%d" % label), (f"{name}_0.jpg", content)]
    _write_tar(file, members)


def _write_tar(file: Path, members: list[tuple[str, bytes]]) -> None:
    with tarfile.open(file, "w:gz" if file.suffix == ".gz" else "w") as tar:
        for name, content in members:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))


_WRITERS = {
    "Parquet": (f"train-{{:05}}-of-{_MANY:05}.parquet", _write_parquet),
    "WebDataset": ("imagenet1k-train-{:04}.tar", _write_webdataset),
    "flat": ("train_images_{}.tar.gz", _write_flat_archive),
}
