"""Published lists of classes and of training images."""

import pytest

from seqdraw.errors import UserError
from seqdraw.runs.name import settings
from seqdraw.runs.reading import read_data
from tests.data import trees
from tests.data.sharding import imagenet_shards
from tests.running import planned


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = trees.imagenet_tree(tmp_path_factory.mktemp("imagenet") / "tree", classes=12)
    for file in list((root / "train").rglob("*.JPEG")):
        file.rename(file.with_name(f"{file.parent.name}_{file.name}"))
    return root


def config_of(data_dir, **keys):
    return planned("dataset=imagenet", f"data_dir={data_dir}", *(f"dataset.{key}={one}" for key, one in keys.items()))[
        0
    ]


def by_class(data, part):
    return sorted((data.class_names[label], part.images.read(place)) for place, label in enumerate(part.labels))


@pytest.mark.parametrize("between", ["\n", "\r\n\r\n", " "])
def test_a_list_of_classes_keeps_their_images_in_the_usual_order(tree, tmp_path, between):
    whole = read_data(config_of(tree))
    listed = [whole.class_names[number] for number in (9, 2, 5)]
    (tmp_path / "some.txt").write_text(between.join(listed), "utf-8-sig", newline="")
    config = config_of(tree, classes=tmp_path / "some.txt")
    data = read_data(config)
    assert (data.class_names, data.num_classes, config.protocol) == (tuple(sorted(listed)), 3, "custom")
    for part, all_of_it in zip(data.parts, whole.parts, strict=True):
        assert by_class(data, part) == [image for image in by_class(whole, all_of_it) if image[0] in listed]
    assert settings(config)["dataset.classes"] == "some.txt"


@pytest.mark.parametrize("layout", ["folders", "parquet", "webdataset"])
def test_a_list_of_training_images_keeps_those_in_any_layout(tree, tmp_path, layout):
    files = sorted((tree / "train").rglob("*.JPEG"))[::3]
    (tmp_path / "1percent.txt").write_text("".join(f"{file.name}\n" for file in files))
    data_dir = tree if layout == "folders" else imagenet_shards(tree, tmp_path / "shards", layout)
    data = read_data(config_of(data_dir, train=tmp_path / "1percent.txt"))
    assert by_class(data, data.train) == sorted((file.parent.name, file.read_bytes()) for file in files) != []
    assert len(data.test) == len(read_data(config_of(tree)).test)


@pytest.mark.parametrize(("key", "absent"), [("classes", "n99999999"), ("train", "n99999999_1.JPEG")])
def test_a_name_that_the_data_lacks_is_refused_with_its_line(tree, tmp_path, key, absent):
    present = min((tree / "train").rglob("*.JPEG"))
    (tmp_path / "list.txt").write_text(f"{present.name if key == 'train' else present.parent.name}\n\n{absent}\n")
    with pytest.raises(UserError, match=f"list.txt, line 3: .*{absent}"):
        read_data(config_of(tree, **{key: tmp_path / "list.txt"}))


def test_a_copy_whose_names_repeat_takes_no_list(tmp_path):
    (tmp_path / "list.txt").write_text("0.JPEG\n")
    with pytest.raises(UserError, match="official names"):
        read_data(config_of(trees.imagenet_tree(tmp_path / "tree", classes=12), train=tmp_path / "list.txt"))
