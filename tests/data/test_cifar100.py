import hashlib
import io
import json
import pickle
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from seqdraw.data.readers import cifar100, read_cifar100
from seqdraw.errors import UserError
from tests.data.trees import Trap, archived, contents


def records(split):
    fine = np.arange(100).repeat(2 if split == "train" else 1)
    return np.random.default_rng(len(fine)).integers(0, 256, (len(fine), 32, 32, 3), np.uint8), fine, fine % 20


def write(root, layout):
    root.mkdir(parents=True)
    for split in ("train", "test"):
        order = np.random.default_rng(len(layout)).permutation(len(records(split)[1]))
        images, fine, coarse = (column[order] for column in records(split))
        planes = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
        if layout == "python":
            fields = {b"data": planes, b"fine_labels": fine.tolist(), b"coarse_labels": coarse.tolist()}
            (root / split).write_bytes(pickle.dumps(fields, protocol=2))
        elif layout == "bin":
            np.column_stack([coarse, fine, planes]).astype(np.uint8).tofile(root / f"{split}.bin")
        else:
            cells = []
            for image in images:
                Image.fromarray(image).save(file := io.BytesIO(), "PNG")
                cells.append({"bytes": file.getvalue(), "path": None})
            table = pyarrow.table({"img": cells, "fine_label": fine, "coarse_label": coarse})
            pyarrow.parquet.write_table(table, root / f"{split}-00000-of-00001.parquet")
    return root


def test_every_layout_gives_the_same_data(tmp_path):
    python = write(tmp_path / "a" / "cifar-100-python", "python")
    data = read_cifar100(python, tmp_path / "cache")
    assert np.array_equal(data.test.images, records("test")[0])
    assert data.superclasses.tolist() == [label % 20 for label in range(100)] and data.partial
    for data_dir in (
        python.parent,
        archived(python, tmp_path / "b"),
        tmp_path / "b" / "cifar-100-python.tar.gz",
        write(tmp_path / "c" / "cifar-100-binary", "bin").parent,
        write(tmp_path / "d", "parquet"),
    ):
        before = sorted(data_dir.rglob("*"))
        assert contents(read_cifar100(data_dir, tmp_path / "cache")) == contents(data)
        assert sorted(data_dir.rglob("*")) == before


def test_a_pickle_runs_no_code(tmp_path):
    (write(tmp_path / "data", "python") / "train").write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    with pytest.raises(UserError, match="asks to run"):
        read_cifar100(tmp_path / "data", tmp_path / "cache")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("layout", ["python", "bin", "parquet"])
def test_a_truncated_file_is_named(tmp_path, layout):
    file = next(write(tmp_path / "data", layout).glob("train*"))
    file.write_bytes(file.read_bytes()[:-1000])
    with pytest.raises(UserError, match=f"{file.name} is damaged"):
        read_cifar100(tmp_path / "data", tmp_path / "cache")


def test_a_download_is_checked_and_happens_once(tmp_path, monkeypatch):
    served = archived(write(tmp_path / "cifar-100-python", "python"), tmp_path / "served")
    archive = served / "cifar-100-python.tar.gz"
    whole = archive.read_bytes()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(cifar100, "URL", f"http://127.0.0.1:{server.server_port}/{archive.name}")
        monkeypatch.setattr(cifar100, "MD5", hashlib.md5(whole).hexdigest())
        archive.write_bytes(whole[:-99])
        with pytest.raises(UserError, match="wrong checksum"):
            read_cifar100(tmp_path / "none", tmp_path / "cache")
        archive.write_bytes(whole)
        first = read_cifar100(tmp_path / "none", tmp_path / "cache")
        server.shutdown()
    assert contents(read_cifar100(tmp_path / "none", tmp_path / "cache")) == contents(first)


def test_the_checksum_is_torchvisions():
    from torchvision.datasets import CIFAR100

    assert CIFAR100.tgz_md5 == cifar100.MD5


def test_the_class_names_are_the_official_ones(real_data, tmp_path):
    schema = pyarrow.parquet.read_schema(next((real_data / "cifar100").glob("test*.parquet")))
    official = json.loads(schema.metadata[b"huggingface"])["info"]["features"]["fine_label"]["names"]
    assert read_cifar100(write(tmp_path / "data", "bin"), tmp_path / "cache").class_names == tuple(official)
