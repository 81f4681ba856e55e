import re
import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqdraw.data.disk.listing import find_images
from seqdraw.data.hold_out import halve_classes, hold_out_by_key
from seqdraw.data.images import Split
from seqdraw.data.readers import read_folder
from seqdraw.data.readers.own.names import in_order
from seqdraw.errors import UserError
from tests.data import trees
from tests.data.trees import classes_by_path, write_image
from tests.running import planned


def lay_out(root, *folders):
    """Two images in each. `a/{b,c}` stands for a/b and a/c."""
    for number, folder in enumerate(folders):
        stem, _, names = folder.rstrip("}").partition("{")
        for place, name in enumerate(names.split(",")):
            for copy in range(2):
                write_image(root / f"{stem}{name}" / f"{copy}.jpg", [number, place, copy], (4, 4))
    return root


def folders_of(data, split, root):
    return {path.rpartition("/")[0]: name for path, name in classes_by_path(data, split, root).items()}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("Training", "Testing"),
        ("Training", "Test"),
        ("train", "testing"),
        ("TrainingSet", "ValidationSet"),
        ("train2017", "val2017"),
        ("archive/fruit/Training Data", "archive/fruit/Test Data"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("pets_train", "pets_eval"),
    ],
)
def test_split_folders_are_splits_however_they_are_named_or_wrapped(tmp_path, cache, train, test):
    (tmp_path / "docs").mkdir()
    data = read_folder(lay_out(tmp_path, train + "/{cat,dog}", test + "/{cat,dog}"), cache)
    for split, folder in (("train", train), ("test", test)):
        assert folders_of(data, split, tmp_path) == {f"{folder}/cat": "cat", f"{folder}/dog": "dog"}
    assert data.summary().splitlines() == [
        f"Train: 4 images of 2 classes (2 each), from {tmp_path / train}",
        f"Test: 4 images of 2 classes (2 each), from {tmp_path / test}",
        "Classes: cat, dog",
    ]


@pytest.mark.parametrize(
    ("folders", "keys", "train", "test"),
    [
        (["lernen/{a,b}", "prüfen/{a,b}"], {"train": "lernen", "test": "prüfen"}, ["lernen"], "prüfen"),
        (["train/{a,b}", "final/{a,b}"], {"test": "final"}, ["train"], "final"),
        (["train/{a,b}", "test_1/{a,b}", "test_2/{a,b}"], {"test": "test_2"}, ["train"], "test_2"),
        (["train1/{a,b}", "train2/{a,b}", "test/{a,b}"], {"train": ["train1", "train2"]}, ["train1", "train2"], "test"),
        (["set/Training/{a,b}", "set/Test/{a,b}", "figures"], {"train": "set/Training"}, ["set/Training"], "set/Test"),
        (["2023/{a,b}", "2024/{a,b}"], {"train": 2023, "test": 2024}, ["2023"], "2024"),
    ],
)
def test_ambiguous_splits_are_refused_and_the_named_keys_settle_them(tmp_path, cache, folders, keys, train, test):
    with pytest.raises(UserError) as refusal:
        read_folder(lay_out(tmp_path, *folders), cache)
    assert all(f"dataset.{key}" in str(refusal.value) for key in keys) and "\n" not in str(refusal.value)
    data = read_folder(tmp_path, cache, **keys)
    assert folders_of(data, "train", tmp_path) == {f"{folder}/{name}": name for folder in train for name in "ab"}
    assert folders_of(data, "test", tmp_path) == {f"{test}/{name}": name for name in "ab"}


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["bus", "train/{diesel,steam}"], ("bus", "train")),
        (["cat/{day,night}", "dog/{day,night}"], ("cat", "dog")),
        (["test", "train"], ("test", "train")),
        (["cat", "dog", "more/{cat,dog}"], ("cat", "dog", "more")),
    ],
)
def test_ambiguous_classes_are_refused_until_the_layout_is_typed(tmp_path, cache, folders, classes):
    with pytest.raises(UserError, match=r"dataset\.layout=classes"):
        read_folder(lay_out(tmp_path, *folders), cache)
    assert read_folder(tmp_path, cache, layout="classes").class_names == classes


def test_a_class_may_be_called_train(tmp_path, cache):
    data = read_folder(lay_out(tmp_path, "{bus,test tube,train}"), cache)
    assert data.class_names == ("bus", "test tube", "train")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train": "nowhere"}, "dataset.train=nowhere is no folder .* has test, train"),
        ({"train": "train", "test": "train"}, "overlap"),
        ({"test": "test/a"}, "no training folder"),
        ({"layout": "classes", "train": "train"}, "has no split folders"),
        ({"layout": "flat"}, "Use one of: auto, classes"),
        ({"train": {"a": 1}}, "not allowed"),
    ],
)
def test_wrong_keys_are_refused(tmp_path, cache, keys, message):
    with pytest.raises(UserError, match=message):
        read_folder(lay_out(tmp_path, "train/{a,b}", "test/{a,b}"), cache, **keys)


def test_every_file_is_read_or_counted_in_a_note(tmp_path, cache):
    lay_out(tmp_path, "train/{a,b}", "train", "val/{a,b}", "test/{a,b}", *(f"extra{n}/deep" for n in range(6)))
    for name in [*(f"IMG_{number}.HEIC" for number in range(7)), "notes.txt"]:
        (tmp_path / "train" / "a" / name).write_bytes(b"?")
    files = sum(path.is_file() for path in tmp_path.rglob("*"))
    trees.add_clutter(tmp_path)
    data = read_folder(tmp_path, cache)
    counts = [int(count) for count in re.findall(r"^Left out (\d+)", data.summary(), re.MULTILINE)]
    assert len(data.train) + len(data.validation) + len(data.test) + sum(counts) == files
    assert all(words in data.summary() for words in ("7 .heic files", "Validation: 4 images"))


def test_a_folder_of_only_heic_photos_says_why_nothing_was_found(tmp_path, cache):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "IMG_1.HEIC").write_bytes(b"?")
    with pytest.raises(UserError, match=r"Found no folders of images.*2 \.heic files"):
        read_folder(tmp_path, cache)


@pytest.mark.parametrize("unlabelled", ["test", "test/unknown"])
def test_unlabelled_test_images_are_left_out_and_named(tmp_path, cache, unlabelled):
    data = read_folder(lay_out(tmp_path, "train/{a,b}", unlabelled), cache)
    assert len(data.train) + len(data.test) == 4 and "Left out 2 images in test/" in data.summary()


def test_tiny_imagenet_tests_on_its_annotated_validation_images(tmp_path, cache):
    lay_out(tmp_path, "train/{n01/images,n02/images,n03/images,n04/images}", "val/images", "test/images")
    (annotations := tmp_path / "val" / "val_annotations.txt").write_text(
        "1.jpg\tn01\t0\t0\t9\t9\n0.jpg\tn03\t0\t0\t9\t9\n"
    )
    data = read_folder(tmp_path, cache)
    assert classes_by_path(data, "test", tmp_path) == {"val/images/0.jpg": "n03", "val/images/1.jpg": "n01"}
    assert [np.unique(half.labels).tolist() for half in halve_classes(data.train.join(data.test))[:2]] == [
        [0, 1],
        [2, 3],
    ]
    for resaved in ("1.jpg n01 0 0 9 9\n0.jpg n03 0 0 9 9", '"1.jpg";"n01"\r\n"0.jpg";"n03"'):
        annotations.write_text(resaved)
        assert trees.contents(read_folder(tmp_path, cache)) == trees.contents(data)
    annotations.write_text("1.jpg\tn01\n")
    with pytest.raises(UserError, match=r"no label for val/images/0\.jpg"):
        read_folder(tmp_path, cache)


@pytest.mark.parametrize(
    ("train", "test"), [("cat,dog", "Cat,Dog"), ("cat,dog", "Cat"), ("cat,dog", "cats,dog"), ("1,2", "01,02")]
)
def test_two_spellings_of_a_class_are_both_named(tmp_path, cache, train, test):
    with pytest.raises(UserError, match=f"'{test.split(',')[0]}' for testing and '{train.split(',')[0]}' for training"):
        read_folder(lay_out(tmp_path, f"train/{{{train}}}", f"test/{{{test}}}"), cache)


@given(st.sets(st.integers(-1000, 10**9), min_size=1), st.text("ab_ ", min_size=1, max_size=3))
def test_numbers_sort_as_numbers(numbers, prefix):
    assert in_order(map(str, numbers)) == [str(number) for number in sorted(numbers)]
    names = [f"{prefix}{number}" for number in sorted({abs(number) for number in numbers})]
    assert in_order(reversed(names)) == names


def test_an_image_keeps_its_side_when_others_are_added_or_it_is_renamed(tmp_path, cache):
    before = read_folder(trees.class_tree(tmp_path, "bcd", 60), cache)
    assert 0.1 < len(before.test) / 180 < 0.3
    for name in "abc":
        write_image(tmp_path / name / "new.jpg", [ord(name)])
    (tmp_path / "d").rename(tmp_path / "e")
    after = read_folder(tmp_path, cache)
    for split in ("train", "test"):
        kept = {path.replace("e/", "d/") for path in classes_by_path(after, split, tmp_path) if "new" not in path}
        assert kept == set(classes_by_path(before, split, tmp_path))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2**64 - 1)), min_size=1, max_size=12))
def test_a_hold_out_by_key_loses_no_image_and_leaves_every_class_one_to_train_on(images):
    labels, keys = np.array([label for label, _ in images]), np.array([key for _, key in images], np.uint64)
    train, test = hold_out_by_key(Split(np.arange(len(labels)), labels), keys, 0.2)
    assert sorted([*train.images, *test.images]) == list(range(len(labels)))
    assert set(train.labels) == set(labels) and not set(keys[train.images]) & set(keys[test.images])
    if len(set(keys)) == len(keys):
        assert bool(len(test)) == (len(labels) > len(set(labels)))


def test_images_to_predict_come_in_order_once_each_with_the_rest_counted(tmp_path):
    lay_out(tmp_path, "photos/{a,b}")
    (tmp_path / "photos" / "a" / "phone.heic").touch()
    (tmp_path / "empty").mkdir()
    trees.add_clutter(tmp_path / "photos")
    scan, second = write_image(tmp_path / "scan", 0), tmp_path / "photos" / "b" / "1.jpg"
    files, notes = find_images([second, str(tmp_path / "photos"), tmp_path / "empty", scan])
    assert files == [second, *(tmp_path / "photos" / name for name in ("a/0.jpg", "a/1.jpg", "b/0.jpg")), scan]
    assert all(words in note for words, note in zip(("1 .heic file", "empty", "1 repeat"), notes, strict=True))
    for paths, message in (([scan, tmp_path / "absent"], "no file or folder"), ([tmp_path / "empty"], "no images")):
        with pytest.raises(UserError, match=message):
            find_images(paths)


@pytest.mark.parametrize("part", ["train.X{}", "train part {}"])
def test_training_classes_in_several_parts_are_pooled_as_the_refusal_advises(tmp_path, cache, part):
    for number in range(8):
        for folder in (part.format(number // 2 + 1), "val.X"):
            trees.write_image(tmp_path / folder / f"class {number}" / "0.jpg", [number, len(folder)])
    with pytest.raises(UserError, match="several folders that could train") as refusal:
        read_folder(tmp_path, cache)
    (advice,) = shlex.split(re.search(r'pool them with (".*")\. ', str(refusal.value))[1])
    (config,) = planned("dataset=folder", f"data_dir={tmp_path}", advice)
    data = read_folder(tmp_path, cache, **config.dataset.arguments)
    assert (len(data.train), len(data.test), data.num_classes) == (8, 8, 8)
