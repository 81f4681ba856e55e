import io
import pickle

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image
from torchvision.datasets import CIFAR10

from seqdraw.data.readers import cifar10, read_cifar10, read_cifar100
from seqdraw.errors import UserError
from tests.data import test_cifar100
from tests.data.trees import archived, contents

BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
LABELS = np.arange(60) % 10
IMAGES = np.random.default_rng(0).integers(0, 256, (60, 32, 32, 3), np.uint8)


def png(image):
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write(root, layout):
    root.mkdir(parents=True)
    planes = IMAGES.transpose(0, 3, 1, 2).reshape(60, -1)
    for name, rows in zip(BATCHES, np.split(np.arange(60), 6), strict=True):
        if layout == "python":
            (root / name).write_bytes(pickle.dumps({"data": planes[rows], "labels": LABELS[rows].tolist()}, protocol=2))
        elif layout == "bin":
            np.column_stack([LABELS[rows], planes[rows]]).astype(np.uint8).tofile(root / f"{name}.bin")
    for split, rows in (("train", range(49, -1, -1)), ("test", range(50, 60))):
        if layout == "parquet":
            cells = [{"bytes": png(IMAGES[row]), "path": None} for row in rows]
            table = pyarrow.table({"img": cells, "label": LABELS[list(rows)]})
            pyarrow.parquet.write_table(table, root / f"{split}-00000-of-00001.parquet")
        elif layout == "folders":
            for row in rows:
                (root / split / cifar10.NAMES[LABELS[row]]).mkdir(parents=True, exist_ok=True)
                (root / split / cifar10.NAMES[LABELS[row]] / f"{row}.png").write_bytes(png(IMAGES[row]))
    return root


def test_every_layout_gives_torchvisions_images(tmp_path, cache, monkeypatch):
    python = write(tmp_path / "a" / "cifar-10-batches-py", "python")
    data = read_cifar10(python.parent, cache)
    monkeypatch.setattr(CIFAR10, "_check_integrity", lambda self: True)
    monkeypatch.setattr(CIFAR10, "_load_meta", lambda self: None)
    for split, is_train in ((data.train, True), (data.test, False)):
        peer = CIFAR10(python.parent, is_train)
        assert sorted(zip(split.labels, map(bytes, split.images), strict=True)) == sorted(
            zip(peer.targets, (image.tobytes() for image in peer.data), strict=True)
        )
    copies = [archived(python, tmp_path / "b"), *(write(tmp_path / one, one) for one in ("bin", "parquet", "folders"))]
    assert all(contents(read_cifar10(copy, cache)) == contents(data) for copy in copies)
    assert (cifar10.SOURCES[1].url, cifar10.SOURCES[1].checksum) == (CIFAR10.url, CIFAR10.tgz_md5)


def test_the_two_data_sets_side_by_side_are_told_apart(tmp_path, cache):
    write(tmp_path / "cifar10", "parquet")
    test_cifar100.write(tmp_path / "cifar100", "parquet")
    assert [len(read(tmp_path, cache).train) for read in (read_cifar10, read_cifar100)] == [50, 200]


def test_a_missing_batch_is_named(tmp_path, cache):
    (write(tmp_path / "data", "python") / "data_batch_3").unlink()
    with pytest.raises(UserError, match="lacks data_batch_3"):
        read_cifar10(tmp_path / "data", cache)
