"""Text files that list the images of a split, for folders and for tables."""

import pytest

from seqdraw.data.readers import read_folder, read_table
from seqdraw.errors import UserError
from tests.data.trees import classes_by_path, write_image

NAMES = [f"{dish}/{number}" for dish in ("crème brûlée", "pho", "taco") for number in range(6)]
TRAIN, TEST = ([name for name in NAMES if name[-1] in digits] for digits in ("012", "34"))


@pytest.fixture(params=[read_folder, read_table])
def read(request, tmp_path, cache):
    root = tmp_path / "food"
    for number, name in enumerate(NAMES):
        write_image(root / "images" / f"{name}.jpg", number, (4, 4))
    (root / "meta").mkdir()

    def read(form="{}\n", encoding="utf-8", named=None, **lists):
        table = "path,label\n" + "".join(f"{name},{name[:-2]}\n" for name in NAMES)
        (root / "labels.csv").write_text(table, named or "utf-8")
        for side, names in lists.items():
            (root / "meta" / f"{side}.txt").write_bytes("".join(map(form.format, names)).encode(encoding))
        data = request.param(root, cache, encoding=named, **{side: f"meta/{side}.txt" for side in lists})
        parts = {
            side: classes_by_path(data, side, root / "images")
            for side in ("train", "test", "validation")
            if getattr(data, side)
        }
        assert all(path.startswith(f"{label}/") for part in parts.values() for path, label in part.items())
        return {side: sorted(path[:-4] for path in part) for side, part in parts.items()}, " ".join(data.notes)

    return read


@pytest.mark.parametrize(
    ("form", "encoding"),
    [("{}\n", "utf-8"), ("{}.JPG\r\n\r\n", "utf-8-sig"), (" ./{}.jpg\n", "utf-16"), ('"{}"\r', "cp1252")],
)
def test_the_lists_decide_the_split_and_the_rest_is_named(read, form, encoding):
    parts, notes = read(form, encoding, None if "utf-8" in encoding else encoding, train=[*TRAIN, TRAIN[0]], test=TEST)
    assert parts == {"train": TRAIN, "test": TEST}
    assert "1 repeat" in notes
    assert "Left out 3 rows" in notes or notes.count("Left out 1 image") == 3


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_list_that_is_not_utf_8_is_refused_with_the_key_for_its_encoding(read, encoding):
    with pytest.raises(UserError, match=r"test.txt, line 1: this is not UTF-8 .*dataset.encoding"):
        read(encoding=encoding, test=TEST)


def test_without_a_list_for_training_the_rest_trains(read):
    parts, _ = read(test=TEST, val=TRAIN[::3])
    assert parts == {"train": sorted({*NAMES} - {*TEST, *TRAIN[::3]}), "test": TEST, "validation": TRAIN[::3]}


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ([*TEST, TRAIN[0]], r"test.txt, line 7: .* is in .*train.txt too"),
        ([*TEST, "pho/9"], r"line 7: there is no image 'pho/9'"),
        (["pho/3.jpg 1"], "lines with labels too"),
        ([], "has no rows"),
    ],
)
def test_a_bad_list_is_refused_with_its_line(read, test, message):
    with pytest.raises(UserError, match=message):
        read(train=TRAIN, test=test)


def test_two_folders_of_one_name_are_not_taken_for_one_class(tmp_path, cache):
    names = ["church/outdoor/0.jpg", "inn/outdoor/0.jpg", "abbey/0.jpg"]
    for number, name in enumerate(names):
        write_image(tmp_path / name, number)
    (tmp_path / "train.txt").write_text("\n".join(names))
    with pytest.raises(UserError, match="one class"):
        read_folder(tmp_path, cache, train="train.txt")


@pytest.fixture
def birds(tmp_path):
    for number in range(12):
        name = ("kite", "lark", "wren")[number % 3]
        write_image(tmp_path / ("train" if number < 9 else "val") / name / f"{name}_{number}.JPEG", number)
    return tmp_path


@pytest.mark.parametrize("form", ["{}.JPEG", "{}.jpeg", "{}"])
def test_bare_file_names_are_found_in_their_class_folders(birds, cache, form):
    (birds / "few.txt").write_text("\n".join(map(form.format, ["kite_3", "lark_1", "wren_8"])))
    data = read_folder(birds, cache, train="few.txt", test="val")
    expected = {"train/kite/kite_3.JPEG": "kite", "train/lark/lark_1.JPEG": "lark", "train/wren/wren_8.JPEG": "wren"}
    assert classes_by_path(data, "train", birds) == expected and len(data.test) == 3


def test_a_bare_name_that_fits_two_images_or_none_is_refused(birds, cache):
    (birds / "few.txt").write_text("kite_3.JPEG\nlark_2.JPEG\n")
    with pytest.raises(UserError, match=r"line 2: there is no image 'lark_2.JPEG'"):
        read_folder(birds, cache, train="few.txt")
    write_image(birds / "val" / "wren" / "kite_3.JPEG", 99)
    with pytest.raises(UserError, match=r"line 1: 'kite_3.JPEG' could be train/kite/kite_3.JPEG, val/wren/kite_3.JPEG"):
        read_folder(birds, cache, train="few.txt")


def test_a_table_of_bare_names_is_read_as_its_refusal_advises(birds, cache):
    (birds / "labels.csv").write_text("path,label,split\nkite_3,a,train\nlark_1,b,train\nwren_11,a,test\n")
    with pytest.raises(UserError, match=r"Set dataset.images .* any depth"):
        read_table(birds, cache)
    data = read_table(birds, cache, images=".")
    assert classes_by_path(data, "train", birds) == {"train/kite/kite_3.JPEG": "a", "train/lark/lark_1.JPEG": "b"}
    assert classes_by_path(data, "test", birds) == {"val/wren/wren_11.JPEG": "a"}
