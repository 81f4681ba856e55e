"""Stored runs are found by these, so they are those that version 0.1 gave for the same files."""

import hashlib

import numpy as np
import pytest
from scipy.io import savemat

from seqdraw.data import readers
from seqdraw.migrate.readings import as_version_0_1
from tests.data import trees
from tests.data.test_cifar100 import write as cifar_tree
from tests.running import planned


def cars_tree(root):
    rows = [(f"car_ims/{number:06d}.jpg", number % 6 + 1) for number in range(30)]
    for path, _ in rows:
        trees.write_image(root / path, 0)
    savemat(root / "cars_annos.mat", {"annotations": np.array(rows, [("relative_im_path", "O"), ("class", "O")])})


def splits(**classes):
    return lambda root: [trees.class_tree(root / split, names, 25) for split, names in classes.items()]


PETS, NUMBERS = ["cat", "Dog", "a b", "a1"], ["1", "2", "10"]
UNCHANGED = {
    "cifar": (readers.read_cifar100, lambda root: cifar_tree(root, "bin"), "db27c753eead6959"),
    "cub": (readers.read_cub, lambda root: trees.cub_tree(root, per_class=20), "eca7b150d8deeb14"),
    "cars": (readers.read_cars, cars_tree, "4cc1dab85e2ba033"),
    "sop": (readers.read_sop, trees.sop_tree, "aa4a58c6e1a7c8fb"),
    "imagenet": (readers.read_imagenet, trees.imagenet_tree, "564876931c166f2d"),
    "three splits": (readers.read_folder, splits(train=PETS, val=PETS, test=PETS[1:]), "950bd42fefea5a58"),
    "other classes": (readers.read_folder, splits(train=PETS, valid=["emu", "yak"]), "b990bc22f856931f"),
}
CHANGED = {
    "unsplit": (readers.read_folder, lambda root: trees.class_tree(root, PETS), "cc403aa419b93fac"),
    "numbers": (readers.read_folder, splits(train=NUMBERS, test=NUMBERS), "0fc6b446832e336d"),
    "misread": (readers.read_folder, splits(Training=PETS, Testing=PETS), "b58686bc3cec00b4"),
}


def read(reader, make, folder):
    """Fills the files with bytes that do not depend on the JPEG library, in a few sizes, so that some tie."""
    make(root := folder / "data")
    for path in root.rglob("*.[jJ][pP]*[gG]"):
        digest = hashlib.sha256(path.relative_to(root).as_posix().encode()).digest()
        path.write_bytes(digest * (1 + digest[0] % 9))
    return reader(root, folder / "cache")


@pytest.mark.parametrize("name", UNCHANGED)
def test_a_fingerprint_is_the_released_one(tmp_path, name):
    reader, make, released = UNCHANGED[name]
    data = read(reader, make, tmp_path)
    assert data.fingerprint == released and len(data.class_names) == data.num_classes


@pytest.mark.parametrize("name", CHANGED)
def test_a_folder_that_is_read_otherwise_now_offers_the_released_reading(tmp_path, name):
    reader, make, released = CHANGED[name]
    data = read(reader, make, tmp_path)
    (config,) = planned("dataset=folder", f"data_dir={tmp_path / 'data'}", f"cache_dir={tmp_path / 'cache'}")
    assert released in (reading.fingerprint for reading in as_version_0_1(config)) and released != data.fingerprint
