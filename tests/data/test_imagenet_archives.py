import shutil
import tarfile

import pytest

from seqdraw.data.readers import imagenet_tars, read_imagenet
from seqdraw.errors import UserError
from tests.data import trees
from tests.data.sharding import contents

TRAIN, VAL, SOLUTION = "ILSVRC2012_img_train.tar", "ILSVRC2012_img_val.tar", "LOC_val_solution.csv"


def pack(archive, files):
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "w", dereference=True) as tar:
        for file in sorted(files, reverse=True):
            tar.add(file, file.name)
    return archive


@pytest.fixture
def source(tmp_path):
    return trees.imagenet_tree(tmp_path / "source")


@pytest.fixture
def official(source, tmp_path):
    root, kaggle = tmp_path / "downloads", trees.other_imagenet_layout(source, tmp_path / "kaggle", "kaggle")
    pack(root / TRAIN, [pack(tmp_path / "tars" / f"{f.name}.tar", f.iterdir()) for f in (source / "train").iterdir()])
    pack(root / VAL, (kaggle / "ILSVRC" / "Data" / "CLS-LOC" / "val").iterdir())
    shutil.copy(kaggle / SOLUTION, root)
    return root


@pytest.mark.parametrize("form", ["solution", "devkit", "the file itself", "half unpacked", "only val packed"])
def test_the_official_archives_read_as_the_unpacked_folders_do(source, official, tmp_path, cache, form):
    if form == "devkit":
        (official / SOLUTION).unlink()
        trees.archived(trees.other_imagenet_layout(source, tmp_path / "d", form) / "ILSVRC2012_devkit_t12", official)
    elif form == "half unpacked":
        (official / TRAIN).unlink()
        shutil.copytree(tmp_path / "tars", official / "train")
        shutil.copytree(source / "train" / "n00000003", official / "train" / "n00000003")
    elif form == "only val packed":
        (official / "train").symlink_to(source / "train")
    before, expected = sorted(official.rglob("*")), read_imagenet(source, cache)
    data = read_imagenet(official / TRAIN if form == "the file itself" else official, cache)
    assert (contents(data), data.class_names, data.notes) == (contents(expected), expected.class_names, ())
    assert sorted(official.rglob("*")) == before


def test_an_interrupted_unpacking_goes_on_where_it_stopped(source, official, cache, monkeypatch):
    read_imagenet(official, cache)
    shutil.rmtree(next(cache.rglob("n00000004")))
    read, names = imagenet_tars.tar_files, []
    monkeypatch.setattr(imagenet_tars, "tar_files", lambda name, opened: names.append(name) or read(name, opened))
    assert contents(read_imagenet(official, cache)) == contents(read_imagenet(source, cache))
    assert names == [f"n00000004.tar in {official / TRAIN}"]


def test_a_class_takes_a_pack_unless_the_cache_has_its_images_as_files(source, official, cache):
    read_imagenet(official, cache)
    folder = next(cache.rglob("n00000004"))
    assert sorted(file.name for file in folder.iterdir()) == ["images.pack", "images.pack.txt"]
    shutil.rmtree(folder)
    shutil.copytree(source / "train" / folder.name, folder)
    assert contents(read_imagenet(official, cache)) == contents(read_imagenet(source, cache))
    assert not list(folder.glob("*.pack"))


def cut(file, keep):
    file.write_bytes(file.read_bytes()[:keep])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: (root / SOLUTION).unlink(), "no labels"),
        (lambda root: (root / VAL).unlink(), f"Put {VAL}"),
        (lambda root: (root / TRAIN).unlink(), f"Put {TRAIN}"),
        (lambda root: cut(root / TRAIN, 30_000), f"{TRAIN} is damaged"),
        (lambda root: cut(root / VAL, 6000), f"{VAL} is damaged"),
        (lambda root: cut(root / SOLUTION, 140), "no label for"),
        (lambda root: shutil.copy(root / VAL, root / TRAIN), "should hold a <wnid>.tar for each class"),
    ],
)
def test_a_fault_is_named_before_anything_is_unpacked(official, cache, damage, message):
    damage(official)
    with pytest.raises(UserError, match=message):
        read_imagenet(official, cache)
    assert not list(cache.iterdir())


def test_both_archives_must_fit_before_either_is_unpacked(official, cache, monkeypatch):
    usage = shutil.disk_usage(cache)._replace(free=(official / VAL).stat().st_size + 1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match=f"{TRAIN}, .*{VAL} needs .*cache_dir"):
        read_imagenet(official, cache)
    assert not list(cache.iterdir())


def test_an_archive_of_something_else_is_not_unpacked(source, tmp_path, cache):
    pack(tmp_path / "downloads" / "ILSVRC2012_img_test.tar", source.glob("val/*/*"))
    with pytest.raises(UserError, match="Found no ImageNet"):
        read_imagenet(tmp_path / "downloads", cache)
    assert not list(cache.iterdir())


def test_kaggles_zip_is_read(source, tmp_path, cache):
    copy = shutil.copytree(trees.other_imagenet_layout(source, tmp_path / "links", "kaggle"), tmp_path / "imagenet")
    zipped = trees.archived(copy, tmp_path / "downloads", "zip")
    assert contents(read_imagenet(zipped, cache)) == contents(read_imagenet(source, cache))


@pytest.mark.parametrize(("change", "line"), [(lambda text: "1\n" + text, 8), (lambda text: text[2:], 6)])
def test_ground_truth_of_the_wrong_length_is_refused(source, tmp_path, cache, change, line):
    root = trees.other_imagenet_layout(source, tmp_path / "flat", "devkit")
    (truth,) = root.rglob("*truth.txt")
    truth.write_text(change(truth.read_text()))
    with pytest.raises(UserError, match=rf"truth\.txt, line {line}: it has {line} labels for 7 images"):
        read_imagenet(root, cache)


def test_validation_images_of_an_absent_class_are_counted(source, official, cache):
    shutil.rmtree(source / "train" / "n00000002")
    (official / "train").symlink_to(source / "train")
    for root, words in ((source, "1 folder of no training class"), (official, "1 validation image of no training")):
        data = read_imagenet(root, cache)
        assert len(data.test) == 6 and words in data.summary()


def test_the_solution_may_have_its_columns_swapped_but_not_contradict_itself(source, official, cache):
    lines = (official / SOLUTION).read_text().splitlines()
    (official / SOLUTION).write_text("\n".join(",".join(line.split(",")[::-1]) for line in lines))
    assert contents(read_imagenet(official, cache)) == contents(read_imagenet(source, cache))
    (official / SOLUTION).write_text("\n".join([*lines, "ILSVRC2012_val_00000001,n00000000"]))
    with pytest.raises(UserError, match=r"line 9: .* is repeated with n00000000, but line 2"):
        read_imagenet(official, cache)
