"""Streams the images of one shard: a Parquet file's rows, a tar's members, or WebDataset's groups of members."""

import json
import os
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from seqdraw.data.disk.archives import reading, tar_members
from seqdraw.data.disk.listing import is_clutter, is_image
from seqdraw.errors import UserError

_ROWS_AT_ONCE = 32
_BUFFER_BYTES = 2**20
_LARGEST_IMAGE = 2**30  # Each is held in memory.


class Sample(NamedTuple):
    content: bytes | None  # None for a file that is no image
    name: str  # empty if the source has lost it
    label: str | None  # the same for all images of a class; None if this one has no class
    class_name: str = ""  # empty if this image does not tell it


class Preview(NamedTuple):
    """What tells one data set's Parquet file from another's."""

    columns: list[str]
    class_names: list[str]  # of the column `label`, if Hugging Face's metadata has them
    first_name: str


def preview(shards: Sequence[Path]) -> Preview:
    """Of the first shard that opens."""
    for shard in shards[:-1]:
        with suppress(UserError):
            return preview([shard])
    with _parquet(shards[-1]) as file:
        schema, class_names, first_name = file.schema_arrow, [], ""
        with suppress(LookupError, TypeError, ValueError):
            class_names = json.loads(schema.metadata[b"huggingface"])["info"]["features"]["label"]["names"]
        with suppress(LookupError, TypeError, StopIteration):
            first_name = next(file.iter_batches(1, columns=["image.path"])).to_pylist()[0]["image"]["path"] or ""
        return Preview(schema.names, class_names, first_name)


def parquet_rows(shard: Path, *columns: str) -> Iterator[tuple[Any, ...]]:
    """Each row's image as bytes, its file name, and then its `columns`."""
    with _parquet(shard) as file:
        if lacking := [name for name in ("image", *columns) if name not in file.schema_arrow.names]:
            raise UserError(f"{shard} has no column {lacking[0]}, so it belongs to another data set. Replace it.")
        count = 0
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(_ROWS_AT_ONCE, [group], ["image", *columns], use_threads=False):
                for row in batch.to_pylist():
                    count += 1
                    image = row["image"]
                    if not (isinstance(image, dict) and image.get("bytes")):
                        raise UserError(f"{shard}, row {count}: the image's bytes are not in the file. Get it again.")
                    yield image["bytes"], image.get("path") or "", *(row[name] for name in columns)


@contextmanager
def _parquet(shard: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    options = {"buffer_size": _BUFFER_BYTES, "pre_buffer": False, "page_checksum_verification": True}
    with shard.open("rb") as source:
        try:
            yield pyarrow.parquet.ParquetFile(source, **options)
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            reason = " ".join(str(error).split())
            raise UserError(f"{shard} is damaged or half downloaded ({reason!r}). Get it again.") from None


def stated_size(shard: Path) -> int:
    """The bytes that its images will take, as far as the shard says without being read through."""
    size = shard.stat().st_size
    if shard.suffix == ".parquet":
        with suppress(UserError), _parquet(shard) as file:  # Reading it says that it is damaged.
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            return max(size, sum(group.total_byte_size for group in groups))
    elif shard.suffix == ".gz" and size > 4:
        with shard.open("rb") as source:
            source.seek(-4, os.SEEK_END)
            stated = int.from_bytes(source.read(), "little")  # gzip ends with its content's size, modulo 4 GiB.
        if stated % tarfile.BLOCKSIZE == 0:  # Else the file is cut, and these bytes mean nothing.
            return max(size, stated)
    return size


def class_number(value: object, shard: Path) -> str | None:
    """Sources mark an image that has no label with -1, or leave the label out."""
    try:
        number = -1 if value is None else int(value if isinstance(value, bytes) else str(value))
    except ValueError:
        raise UserError(f"{shard} has the label {value!r:.40}, where a class's number belongs. Get it again.") from None
    return str(number) if number >= 0 else None


def tar_files(shard: Path | str, opened: IO[bytes] | None = None) -> Iterator[tuple[str, bytes]]:
    """Each member's name and bytes, in one pass. If the tar is already `opened`, `shard` only names it."""
    with reading(shard), tarfile.open(None if opened else shard, fileobj=opened) as tar:
        for member in tar_members(tar, strict=True):
            tar.members.clear()  # type: ignore[attr-defined]  # tarfile would keep every header that it has read.
            if member.isdir() or any(is_clutter(part) for part in PurePosixPath(member.name).parts if part != ".."):
                continue
            content = tar.extractfile(member) if member.isfile() else None
            if content is None:
                raise UserError(f"{shard} has a link or a device in place of a file, {member.name!r}. Get it again.")
            if member.size > _LARGEST_IMAGE:
                raise UserError(
                    f"{shard} has {member.name!r}, of {member.size / 1e9:.3g} GB, in place of an image. Get it again."
                )
            yield member.name, content.read()


def webdataset_samples(shard: Path) -> Iterator[Sample]:
    """Neighbours whose names agree up to the first dot are one sample: an image, and its class's number in `.cls`."""

    def key(file: tuple[str, bytes]) -> str:
        folder, slash, name = file[0].rpartition("/")
        return folder + slash + name.partition(".")[0]

    for stem, group in groupby(tar_files(shard), key):
        files = dict(group)
        images = list(filter(is_image, files))
        if len(images) > 1 or (not images and f"{stem}.cls" in files):
            raise UserError(f"{shard} has {len(images)} images for the sample {stem!r}, and needs one. Get it again.")
        if images:
            yield Sample(files[images[0]], images[0], class_number(files.get(f"{stem}.cls"), shard))
        else:
            yield from (Sample(None, name, None) for name in files)
