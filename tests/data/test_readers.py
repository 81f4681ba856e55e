import shutil
import unicodedata

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from seqdraw.data.decode import refuse_missing, without_broken
from seqdraw.data.disk import listing
from seqdraw.data.readers import read_cars, read_cub, read_demo, read_folder, read_imagenet, read_sop
from seqdraw.errors import UserError
from tests.data import trees
from tests.data.trees import contents, write_image


def classes_of(split):
    return np.unique(split.labels).tolist()


def test_the_demo_has_100_classes_in_20_superclasses_and_never_changes(tmp_path):
    data = read_demo(tmp_path, tmp_path)
    assert np.bincount(data.superclasses).tolist() == [5] * 20
    assert data.fingerprint == "6053ec87b2cdf67e"


@pytest.mark.parametrize("read", [read_cub, read_cars, read_sop, read_imagenet, read_folder])
def test_a_missing_data_set_says_where_and_what(read, tmp_path, cache):
    for data_dir in (tmp_path, tmp_path / "absent"):
        with pytest.raises(UserError, match=rf"Found no .* in {data_dir}.*Put .* or set data_dir"):
            read(data_dir, cache)


def test_cub_in_every_layout(tmp_path, cache):
    root = trees.cub_tree(tmp_path / "a" / "CUB_200_2011")
    data = read_cub(root, cache)
    assert (classes_of(data.train), classes_of(data.test), data.partial) == ([0, 1, 2, 3], [4, 5, 6, 7], True)
    assert all(data.train.images.path(i).parent.name[:3] == f"00{data.train.labels[i] + 1}" for i in range(24))
    trees.add_clutter(bare := trees.cub_tree(tmp_path / "vögel é", lists=False))
    for data_dir in (
        root.parent,
        bare,
        trees.archived(root, tmp_path / "b"),
        trees.archived(bare, tmp_path / "c", "zip"),
    ):
        assert contents(read_cub(data_dir, cache)) == contents(data)


@pytest.mark.parametrize("style", ["crlf", "bom", "tabs", "blank"])
def test_index_files_read_the_same_however_they_were_saved(tmp_path, cache, style):
    source = trees.imagenet_tree(tmp_path / "source")
    for read, root in (
        (read_cub, trees.cub_tree(tmp_path / "cub")),
        (read_sop, trees.sop_tree(tmp_path / "sop")),
        *((read_imagenet, trees.other_imagenet_layout(source, tmp_path / name, name)) for name in ("kaggle", "devkit")),
    ):
        clean = contents(read(root, cache))
        for path in [*root.rglob("*.txt"), *root.glob("*.csv")]:
            trees.resave(path, style)
        assert contents(read(root, cache)) == clean


def test_a_bad_index_line_is_named(tmp_path, cache):
    (trees.cub_tree(tmp_path) / "image_class_labels.txt").write_text("1 1\n2 two\n")
    with pytest.raises(UserError, match=r"image_class_labels\.txt, line 2: '2 two'"):
        read_cub(tmp_path, cache)


def test_missing_and_truncated_images_are_named_or_skipped_and_counted(tmp_path, cache):
    folder = trees.cub_tree(tmp_path) / "images" / "001.Bird_1"
    (folder / "0.jpg").unlink()
    (folder / "1.jpg").write_bytes((folder / "1.jpg").read_bytes()[:-200])
    data = read_cub(tmp_path, cache)
    with pytest.raises(UserError, match=r"Bird_1/0\.jpg is missing.*skip_broken"):
        refuse_missing(data)
    kept = without_broken(data, cache)
    assert (kept.skipped, len(kept.train), len(kept.test)) == (2, 22, 24)


def test_sop_in_both_layouts(tmp_path, cache):
    data = read_sop(trees.sop_tree(tmp_path / "a" / "Stanford_Online_Products").parent, cache)
    assert (classes_of(data.train), classes_of(data.test), len(data.train)) == ([*range(16)], [16, 17, 18, 19], 40)
    assert contents(read_sop(trees.sop_tree(tmp_path / "b", nested=True), cache)) == contents(data)


@pytest.mark.parametrize("layout", ["kaggle", "devkit"])
def test_imagenet_in_every_layout(tmp_path, cache, layout):
    source = trees.imagenet_tree(tmp_path / "imagenet")
    other = trees.other_imagenet_layout(source, tmp_path / "other", layout)
    trees.add_clutter(source)
    data = read_imagenet(tmp_path, cache)
    assert [data.test.images.path(i).parent.name for i in range(7)] == [f"n{label:08d}" for label in data.test.labels]
    assert contents(read_imagenet(other, cache)) == contents(data)
    if layout == "kaggle":
        assert contents(read_imagenet(other / "ILSVRC" / "Data" / "CLS-LOC", cache)) == contents(data)
        (other / "LOC_val_solution.csv").unlink()
    else:
        trees.archived(other / "ILSVRC2012_devkit_t12", other)
        shutil.rmtree(other / "ILSVRC2012_devkit_t12")
        assert contents(read_imagenet(other, cache)) == contents(data)
        (other / "ILSVRC2012_devkit_t12.tar.gz").unlink()
    with pytest.raises(UserError, match="no labels"):
        read_imagenet(other, cache)


def test_the_imagenet_index_is_cached_until_a_folder_changes(tmp_path, cache, monkeypatch):
    first = read_imagenet(trees.imagenet_tree(tmp_path), cache)
    with monkeypatch.context() as patch:
        patch.setattr(listing, "images_under", None)
        assert contents(read_imagenet(tmp_path, cache)) == contents(first)
    write_image(tmp_path / "train" / "n00000002" / "new.JPEG", 5)
    assert len(read_imagenet(tmp_path, cache).train) == len(first.train) + 1


def test_folder_numbers_classes_by_the_training_set(tmp_path, cache):
    trees.class_tree(tmp_path / "train", ["a b", "café", "zebra"], suffix="JPG")
    write_image(tmp_path / "elsewhere" / "deep" / "x.PNG", 1)
    (tmp_path / "val").mkdir()
    (tmp_path / "val" / "zebra").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "loop").symlink_to(tmp_path / "elsewhere")
    write_image(tmp_path / "val" / unicodedata.normalize("NFD", "café") / "y.jpeg", 2)
    trees.add_clutter(tmp_path / "train")
    data = read_folder(tmp_path, cache)
    assert (data.num_classes, len(data.train), data.test.labels.tolist()) == (3, 24, [1, 2])
    write_image(tmp_path / "val" / "yak" / "z.jpg", 3)
    with pytest.raises(UserError, match="yak is not a training class"):
        read_folder(tmp_path, cache)


def test_a_folder_without_a_split_gets_a_fixed_one(tmp_path, cache):
    root = trees.class_tree(tmp_path / "pets", ["cat", "dog"], per_class=10)
    data = read_folder(root, cache)
    earlier = trees.as_read_before(root, cache)
    assert (len(earlier.train), earlier.test.labels.tolist()) == (16, [0, 0, 1, 1])
    assert len(data.train) + len(data.test) == 20 and 0 < len(data.test) < 10
    assert not set(contents(data)[1][0][1]) & set(contents(data)[1][1][1])
    assert contents(read_folder(trees.archived(root, tmp_path / "zipped", "zip"), cache)) == contents(data)


@pytest.fixture
def cars(real_data, tmp_path):
    """The devkit layout, with the real annotations of the first two training images of each class."""
    devkit, root = real_data / "cars_devkit", tmp_path / "stanford_cars"
    (root / "devkit").mkdir(parents=True)
    annotations = loadmat(devkit / "cars_train_annos.mat")["annotations"][0]
    labels = np.array([record["class"].item() for record in annotations])
    train = annotations[np.concatenate([np.flatnonzero(labels == label)[:2] for label in range(1, 197)])]
    test = train[::2].copy()
    test["class"] = test["class"][::-1].copy()  # The same file names as in training, for other cars.
    savemat(root / "devkit" / "cars_train_annos.mat", {"annotations": train})
    savemat(root / "cars_test_annos_withlabels.mat", {"annotations": test})
    shutil.copyfile(devkit / "cars_test_annos.mat", root / "devkit" / "cars_test_annos.mat")
    files = [
        (
            write_image(root / folder / record["fname"].item(), [len(folder), number], (8, 8)),
            int(record["class"].item()),
        )
        for folder, records in (("cars_train", train), ("cars_test", test))
        for number, record in enumerate(records)
    ]
    return root, files, [name.item() for name in loadmat(devkit / "cars_meta.mat")["class_names"][0]]


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def test_cars_from_the_devkit_and_from_car_ims(cars, real_data, tmp_path, cache):
    root, files, names = cars
    data = read_cars(root.parent, cache)
    assert (classes_of(data.train), classes_of(data.test)) == ([*range(98)], [*range(98, 196)])
    official = dict(files)
    pairs = {(official[data.train.images.path(i)], data.train.labels[i]) for i in range(len(data.train))}
    assert len(data.train) == 294 and sorted(number for number, _ in pairs) == list(range(1, 99))
    expected = contents(data)
    shutil.copyfile(real_data / "cars_devkit" / "cars_meta.mat", root / "devkit" / "cars_meta.mat")
    named = read_cars(root, cache).class_names
    assert all(named[label] == names[number - 1] for number, label in pairs)
    for number, (file, _) in enumerate(files):
        copy(file, tmp_path / "pooled" / "car_ims" / f"{number:06d}.jpg")
        copy(file, tmp_path / "nested" / file.parent.name / file.parent.name / file.name)
    rows = [(f"car_ims/{number:06d}.jpg", label) for number, (_, label) in enumerate(files)]
    annotations = np.array(rows, dtype=[("relative_im_path", "O"), ("class", "O")])
    savemat(tmp_path / "pooled" / "cars_annos.mat", {"annotations": annotations})
    assert contents(read_cars(tmp_path / "pooled", cache)) == expected

    copy(tmp_path / "pooled" / "cars_annos.mat", tmp_path / "nested" / "cars_annos.mat")
    with pytest.raises(UserError, match=r"cars_test_annos_withlabels\.mat"):
        read_cars(tmp_path / "nested", cache)
    for file in root.rglob("*.mat"):
        copy(file, tmp_path / "nested" / file.relative_to(root))
    assert contents(read_cars(tmp_path / "nested", cache)) == expected


@pytest.mark.parametrize(
    ("slash", "space", "split"), [("/", " ", False), ("-", " ", True), ("_", "_", True), ("", " ", False)]
)
def test_cars_from_a_folder_per_class(cars, tmp_path, cache, slash, space, split):
    root, files, names = cars
    for number, (file, label) in enumerate(files):
        parent = file.parent.name.removeprefix("cars_") if split else "images"
        copy(
            file,
            tmp_path / "copy" / parent / names[label - 1].replace("/", slash).replace(" ", space) / f"{number}.jpg",
        )
    ours, official = read_cars(tmp_path / "copy", cache), read_cars(root, cache)
    assert contents(ours) == contents(official)
    assert ours.class_names == tuple(names[int(number) - 1] for number in official.class_names)


def edit(path, change):
    path.write_text("".join(f"{line}\n" for line in change(path.read_text().splitlines())))


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("images.txt", lambda rows: [*rows, "3 002.Bird_2/9.jpg"], r"images\.txt, line 49: 3 is repeated.*line 3 has"),
        ("image_class_labels.txt", lambda rows: [*rows, "3 2"], r"labels\.txt, line 49: 3 is repeated"),
        (
            "images.txt",
            lambda rows: [rows[0], "2 001.Bird_1/0.jpg", *rows[2:]],
            r"line 2: 001.Bird_1/0.jpg is repeated",
        ),
        ("images.txt", lambda rows: [rows[0], "2 001.Brid_1/1.jpg", *rows[2:]], "line 2: .* matches no folder"),
        ("images.txt", lambda rows: rows[:-1], r"labels\.txt, line 48: image 48 is not in images\.txt"),
    ],
)
def test_cub_lists_that_contradict_themselves_are_refused_by_line(tmp_path, cache, file, change, message):
    edit(trees.cub_tree(tmp_path) / file, change)
    with pytest.raises(UserError, match=message):
        read_cub(tmp_path, cache)


def test_cub_counts_the_rows_and_images_that_it_leaves_out(tmp_path, cache):
    shutil.rmtree(trees.cub_tree(tmp_path) / "images" / "002.Bird_2")
    write_image(tmp_path / "images" / "001.Bird_1" / "extra.jpg", 0)
    data = read_cub(tmp_path, cache)
    assert data.class_names[:2] == ("001.Bird_1", "003.Bird_3")
    assert "6 rows" in data.notes[0] and "line 7, 8, 9 and 3 more" in data.notes[0] and "extra.jpg" in data.notes[1]
    assert "official data set has 5,864" in data.summary()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("99 17 1 tea pot_final/2_1.JPG", r"Ebay_test\.txt, line 12: .*2_1\.JPG is also in Ebay_train\.txt, line 6"),
        ("99 2 1 tea pot_final/new.JPG", r"Ebay_test\.txt, line 12: class 2 is also in Ebay_train\.txt, line 5"),
        ("99 18 1 tea pot_final/17_0.JPG", r"line 12: .*17_0\.JPG is repeated with 18, but line 2 has 17"),
    ],
)
def test_sop_lists_that_overlap_are_refused_by_line(tmp_path, cache, row, message):
    edit(trees.sop_tree(tmp_path / "sop") / "Ebay_test.txt", lambda rows: [*rows, row])
    with pytest.raises(UserError, match=message):
        read_sop(tmp_path, cache)


def test_sop_counts_repeated_rows_and_unlisted_images(tmp_path, cache):
    edit(trees.sop_tree(tmp_path / "sop") / "Ebay_test.txt", lambda rows: [*rows[:-1], rows[1]])
    data = read_sop(tmp_path, cache)
    assert len(data.test) == 9 and "1 repeated row" in data.notes[0] and "20_1.JPG" in data.notes[1]


@pytest.mark.parametrize("way", ["archive/versions/1", "kaggle/someone/{hint}-copy", "input/a/b/{hint}"])
def test_a_named_data_set_is_found_below_wrapping_folders(tmp_path, cache, way):
    for read, make, hint in (
        (read_cub, trees.cub_tree, "CUB"),
        (read_sop, trees.sop_tree, "sop"),
        (read_imagenet, trees.imagenet_tree, "imagenet"),
    ):
        top = tmp_path / str(len(list(tmp_path.iterdir())))
        root = make(top / way.format(hint=hint))
        assert contents(read(top, cache)) == contents(read(root, cache))


def test_a_look_alike_is_not_taken_for_a_data_set_and_two_copies_are_refused(tmp_path_factory, cache):
    top = tmp_path_factory.mktemp("sets")
    trees.class_tree(top / "caltech" / "256_ObjectCategories", ["001.ak47", "002.flag", "003.bag", "004.bat"], 1)
    with pytest.raises(UserError, match="Found no CUB"):
        read_cub(top, cache)
    for owner in "ab":
        trees.cub_tree(top / owner / "CUB_200_2011", per_class=1)
    with pytest.raises(UserError, match=r"could be .*a/CUB_200_2011, .*b/CUB_200_2011\. Set data_dir"):
        read_cub(top, cache)
