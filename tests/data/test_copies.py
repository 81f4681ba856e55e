"""The papers' data sets as people unpack and sort them. Each copy must read as the official layout does."""

import shutil

import pytest

from seqdraw.data.readers import read_imagenet
from seqdraw.errors import UserError
from tests.data import trees
from tests.data.sharding import contents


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
