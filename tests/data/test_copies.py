"""The papers' data sets as people unpack and sort them. Each copy must read as the official layout does."""

import shutil

import numpy as np
import pytest
from PIL import Image

from seqdraw.data.readers import read_cifar100, read_cub, read_imagenet
from seqdraw.data.readers.cifar100_classes import NAMES, SUPERCLASSES
from seqdraw.errors import UserError
from tests.data import trees
from tests.data.sharding import contents
from tests.data.test_cifar100 import records
from tests.data.test_cifar100 import write as cifar_tree


def place(file, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, target)


@pytest.fixture(scope="module")
def imagenet(tmp_path_factory):
    return trees.imagenet_tree(tmp_path_factory.mktemp("official"))


def imagenet_copy(official, root, train, val):
    """`train` and `val` are the paths, with an image's class as {id} and its official name as {name}."""
    for number, file in enumerate(sorted(official.glob("*/*/*"))):
        wordnet_id, is_training = file.parent.name, file.parents[1].name == "train"
        name = f"{wordnet_id}_{file.stem}" if is_training else file.stem
        fields = {"id": wordnet_id, "name": name, "part": number % 3, "group": int(wordnet_id[1:]) // 2 + 1}
        place(file, root / f"{(train if is_training else val).format(**fields)}.JPEG")
    return root


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("train/{name}_{id}", "val/{name}_{id}"),
        ("train/{name}", "val/{id}/{name}"),
        ("train/{id}/{name}", "val/{name}_{id}"),
        ("train_images_{part}/{name}_{id}", "val_images/{name}_{id}"),
        ("{name}_{id}", "{name}_{id}"),
        ("train/{id}/{name}", "validation/{id}/{name}"),
        ("ILSVRC2012_train/{id}/{name}", "ILSVRC2012_val/{id}/{name}"),
        ("images/img_train/{id}/{name}", "images/img_val/{id}/{name}"),
        ("train.X{group}/{id}/{name}", "val.X/{id}/{name}"),
    ],
)
def test_imagenet_is_read_flat_in_parts_and_under_other_names(imagenet, tmp_path, cache, train, val):
    root, expected = imagenet_copy(imagenet, tmp_path / "data" / "imagenet", train, val), read_imagenet(imagenet, cache)
    for data_dir in (root, root.parent, root):
        data = read_imagenet(data_dir, cache)
        assert (contents(data), data.class_names) == (contents(expected), expected.class_names)
        assert not data.notes and not data.altered
    if "/" in train:
        assert contents(read_imagenet(trees.archived(root, tmp_path / "zipped", "zip"), cache)) == contents(expected)


def test_flat_imagenet_takes_a_file_of_labels_and_notices_a_new_class(imagenet, tmp_path, cache):
    root = imagenet_copy(imagenet, tmp_path / "copy", "train/{name}", "val/{name}")
    with pytest.raises(UserError, match="no class folders and no labels"):
        read_imagenet(root, cache)
    shutil.copy(trees.other_imagenet_layout(imagenet, tmp_path / "kaggle", "kaggle") / "LOC_val_solution.csv", root)
    assert contents(read_imagenet(root, cache)) == contents(read_imagenet(imagenet, cache))
    for name in ("n00000009_1", "ILSVRC2012_val_00000001_n00000001", "photo"):
        trees.write_image(root / "train" / f"{name}.JPEG", 9)
    data = read_imagenet(root, cache)
    assert (len(data.train), data.class_names[-1]) == (29, "n00000009") and "Left out 2 images" in data.summary()


def test_the_makers_blurred_imagenet_is_read_but_is_not_the_papers(imagenet, tmp_path, cache):
    data = read_imagenet(
        imagenet_copy(imagenet, tmp_path, "train_blurred/{id}/{name}", "val_blurred/{id}/{name}"), cache
    )
    assert contents(data) == contents(read_imagenet(imagenet, cache)) and data.altered


@pytest.mark.parametrize(
    ("names", "message"),
    [(("train_small", "train_large"), "several copies"), (("train_64", "train_256"), "as .* and as")],
)
def test_two_copies_of_imagenet_are_not_pooled(imagenet, tmp_path, cache, names, message):
    for name in names:
        imagenet_copy(imagenet, tmp_path, name + "/{id}/{name}", "val/{id}/{name}")
    with pytest.raises(UserError, match=message):
        read_imagenet(tmp_path, cache)


@pytest.fixture
def cub(tmp_path):
    return trees.cub_tree(tmp_path / "official", classes=4)


def sorted_cub(official, root, splits):
    for number, file in enumerate(sorted(official.glob("images/*/*"))):
        place(file, root / splits[number % len(splits)] / file.parent.name / file.name)
    return root


@pytest.mark.parametrize(
    "splits",
    [("train", "test"), ("train", "val", "test"), ("images/train", "images/test"), ("dataset/Train", "dataset/Test")],
)
def test_cub_sorted_into_splits_is_pooled(cub, tmp_path, cache, splits):
    root, expected = sorted_cub(cub, tmp_path / "data" / "CUB_200_2011", splits), read_cub(cub, cache)
    for file in cub.glob("*.txt"):
        shutil.copy(file, root)
    for data_dir in (root, root.parent, trees.archived(root, tmp_path / "zipped", "zip")):
        data = read_cub(data_dir, cache)
        assert (contents(data), data.class_names, data.altered) == (contents(expected), expected.class_names, False)


def test_cub_counts_an_image_once_that_was_copied_or_moved_into_splits(cub, tmp_path, cache):
    expected = contents(read_cub(cub, cache))
    sorted_cub(cub, cub, ("train", "test"))
    assert contents(read_cub(cub, cache)) == expected
    for file in cub.glob("images/*/*"):
        file.unlink()
    shutil.copytree(cub / "test", cub / "val")
    data = read_cub(cub, cache)
    assert contents(data) == expected and "Left out 12 images in val/ (a repeat" in data.summary()


def test_cropped_cub_is_not_the_papers_and_two_copies_are_not_pooled(cub, tmp_path, cache):
    root = sorted_cub(cub, tmp_path / "cub", ("train_cropped", "test_cropped"))
    assert read_cub(root, cache).altered
    shutil.copytree(root / "train_cropped", root / "train_cropped_augmented")
    with pytest.raises(UserError, match="several copies of one split"):
        read_cub(root, cache)


def cifar_files(root, form="{split}/{name}/{number}.png"):
    for split in ("train", "test"):
        for number, (image, label) in enumerate(zip(*records(split)[:2], strict=True)):
            fields = {"name": NAMES[label], "title": NAMES[label].replace("_", " ").title(), "label": label}
            file = root / form.format(split=split, number=number, group=f"group_{SUPERCLASSES[label]}", **fields)
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(file)
    return root


@pytest.mark.parametrize("folder", ["{name}", "{group}/{name}", "{title}", "{label}", "{label:03}"])
def test_cifar100_is_read_from_folders_of_pngs(tmp_path, cache, folder):
    expected = read_cifar100(cifar_tree(tmp_path / "binary", "bin"), cache)
    root = cifar_files(tmp_path / "data" / "cifar100", f"{{split}}/{folder}/{{number}}.png")
    for data_dir in (root.parent, trees.archived(root, tmp_path / "packed")):
        data = read_cifar100(data_dir, cache)
        assert (trees.contents(data), data.class_names) == (trees.contents(expected), expected.class_names)
        assert data.superclasses.tolist() == list(SUPERCLASSES) and not data.altered


def test_the_superclasses_are_those_of_the_real_files(real_data):
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(
        next(real_data.glob("cifar100/test*.parquet")), columns=["fine_label", "coarse_label"]
    )
    assert np.array_equal(np.array(SUPERCLASSES)[table["fine_label"].to_numpy()], table["coarse_label"].to_numpy())


def test_cifar100_as_jpegs_is_not_the_papers(tmp_path, cache):
    assert read_cifar100(cifar_files(tmp_path, "{split}/{name}/{number}.jpg"), cache).altered


@pytest.mark.parametrize(
    ("path", "side", "message"),
    [
        ("train/unicorn/0.png", 32, "no folder of a CIFAR-100 class"),
        ("train/apple/0.png", 64, "is not 32 x 32"),
        ("val/apple/0.png", 32, "has val/ beside test/"),
    ],
)
def test_a_file_that_cifar100_does_not_have_is_refused(tmp_path, cache, path, side, message):
    read_cifar100(cifar_files(tmp_path), cache)
    trees.write_image(tmp_path / path, 0, (side, side))
    with pytest.raises(UserError, match=message):
        read_cifar100(tmp_path, cache)


@pytest.mark.parametrize(
    ("read", "names"), [(read_cub, ["001.Affenpinscher", "002.Akita"]), (read_cifar100, list(map(str, range(100))))]
)
def test_other_numbered_classes_are_not_taken_for_the_papers(tmp_path_factory, cache, read, names):
    root = tmp_path_factory.mktemp("data")
    for split in ("train", "test"):
        trees.class_tree(root / split, names, per_class=1)
    with pytest.raises(UserError, match="Found no"):
        read(root, cache)
