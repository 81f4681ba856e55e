import io
import shutil
import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet
import pytest

from seqdraw.cli.console import start_logging
from seqdraw.data.decode import decode, without_broken
from seqdraw.data.disk import archives, progress
from seqdraw.data.disk.changes import checksum
from seqdraw.data.disk.image_writer import writing_images
from seqdraw.data.disk.shards import unpack
from seqdraw.data.hold_out import balanced_subset
from seqdraw.data.readers import imagenet_shards as formats
from seqdraw.data.readers import read_cars, read_cifar100, read_imagenet, read_sop
from seqdraw.errors import UserError
from tests.data import sharding, trees
from tests.data.sharding import contents, imagenet_shards, row, write_parquet, write_tar
from tests.data.test_cifar100 import write as cifar_tree
from tests.running import only_run, result_of, train

SECOND = {
    "parquet": "train-00001-of-00003.parquet",
    "flat": "train_images_1.tar.gz",
    "webdataset": "imagenet1k-train-0001.tar",
}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return trees.imagenet_tree(tmp_path_factory.mktemp("tree"), classes=12)


def subset(data):
    return [data.train.images.read(i) for i in balanced_subset(data.train.labels, 0.5, seed=0)]


@pytest.mark.parametrize("form", [*SECOND, "nameless"])
def test_imagenet_is_the_same_in_shards_as_in_folders(tree, tmp_path, cache, form, monkeypatch):
    folder = imagenet_shards(tree, tmp_path / "imagenet-1k" / "data", form)
    expected, before = read_imagenet(tree, cache), sorted(tmp_path.rglob("*"))
    monkeypatch.setattr(archives, "entry_names", None)  # Looking through 150 GB for another layout would take an hour.
    for data_dir in (tmp_path, folder, max(folder.iterdir())):
        data = read_imagenet(data_dir, cache)
        assert contents(data) == contents(expected) and subset(data) == subset(expected)
    assert data.class_names == (tuple(map(str, range(12))) if form == "nameless" else expected.class_names)
    assert "Left out 1 shard of other splits" in data.summary()
    assert ("subsets may differ" in data.summary()) == (form == "nameless")
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("read", "make", "name"),
    [
        (read_cars, sharding.cars_tree_and_shards, "stanford_cars"),
        (read_sop, sharding.sop_tree_and_shards, "stanford-online-products-v1"),
    ],
)
def test_cars_and_sop_are_the_same_in_parquet(tmp_path, cache, read, make, name):
    tree, folder = make(tmp_path / "tree", tmp_path / "sets" / name / "data")
    expected = read(tree, cache)
    for data_dir in (tmp_path / "sets", folder, max(folder.iterdir())):
        data = read(data_dir, cache)
        assert (contents(data), data.class_names) == (contents(expected), expected.class_names)
    assert subset(data) == subset(expected) and ("subsets may differ" in data.summary()) == (read is read_cars)
    (folder / (last := max(folder.iterdir()).name)).unlink()
    with pytest.raises(UserError, match=f"lacks 1 shard: {last}"):
        read(folder, cache)


@pytest.mark.parametrize("form", SECOND)
def test_a_shard_of_imagenet_takes_a_few_files_however_many_images_it_has(tree, tmp_path, cache, form):
    data, expected = read_imagenet(imagenet_shards(tree, tmp_path, form, (1, 1)), cache), read_imagenet(tree, cache)
    assert len(data.train) == 48 and len(list((cache / "shards" / "imagenet").rglob("*"))) == 2 * 4
    assert checksum(data, cache) == checksum(expected, cache)
    pixels = [[decode(path).tobytes() for path in one.train.images.locations()] for one in (data, expected)]
    assert pixels[0] == pixels[1]


def test_shards_that_lie_in_the_cache_as_a_file_an_image_are_used_as_they_are(tree, tmp_path, cache):
    imagenet_shards(tree, tmp_path, "parquet")
    shards = [sorted(tmp_path.glob(f"{split}-*")) for split in ("train", "validation")]
    unpack(shards, formats.FORMATS["Parquet"].samples, cache / "shards" / "imagenet", packed=False)
    data = read_imagenet(tmp_path, cache)
    assert trees.contents(data) == trees.contents(read_imagenet(tree, cache)) and not list(cache.rglob("*.pack"))


def test_a_pack_that_was_cut_short_never_gives_part_of_an_image(tree, tmp_path, cache):
    data = read_imagenet(imagenet_shards(tree, tmp_path, "parquet", (1, 1)), cache)
    (pack,) = cache.glob("shards/imagenet/train*/images.pack")
    pack.write_bytes(pack.read_bytes()[:-1])
    with pytest.raises(UserError, match=r"images\.pack/.*cut short: delete the folder"):
        list(map(decode, data.train.images.locations()))
    again = read_imagenet(tmp_path, cache)
    assert (again.train.images.sizes < 0).sum() == without_broken(again, cache).skipped == 1


@pytest.mark.parametrize("form", ["flat", "parquet", "parquet of one repeated image"])
def test_a_small_shard_that_holds_more_than_the_disk_is_refused(tree, tmp_path, cache, monkeypatch, form):
    """The disk has 3 MB, and the shard holds 8. Parquet stores a repeated value once, and states only that."""
    imagenet_shards(tree, tmp_path, form.split()[0], (1, 1))
    images = [bytes(10**5 + number * ("repeated" not in form)) for number in range(80)]
    if form == "flat":
        write_tar(tmp_path / "train_images_0.tar.gz", [(f"{n}_n00000000.JPEG", one) for n, one in enumerate(images)])
    else:
        rows = [{"image": {"bytes": one, "path": "n00000000_1.JPEG"}, "label": 0} for one in images]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "train-00000-of-00001.parquet")
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 10**6
    usage, used = shutil.disk_usage(cache), []

    def disk_usage(_):
        used.append(sum(file.stat().st_size for file in cache.rglob("*") if file.is_file()))
        return usage._replace(free=3 * 10**6 - used[-1])

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    with pytest.raises(UserError, match=r"Unpacking .* needs .*free space"):
        read_imagenet(tmp_path, cache)
    assert max(used) <= (3 * 10**6 if "repeated" in form else 0) and not list(cache.rglob("*pack*"))


def test_folders_beside_shards_are_read_in_their_place(tree, tmp_path, cache):
    imagenet_shards(tree, tmp_path / "imagenet-1k", "parquet")
    folders = shutil.copytree(tree, tmp_path / "imagenet")
    assert read_imagenet(tmp_path, cache).train.images.root == folders and not (cache / "shards").exists()


def test_one_data_sets_parquet_files_are_not_taken_for_anothers(tree, tmp_path_factory, cache):
    top, image = tmp_path_factory.mktemp("sets"), next(tree.rglob("*.JPEG"))
    for split in ("train", "test"):
        write_parquet(top / "a", split, [row(image, "1.jpg", label=0)], 1, ["apple pie"])
    owners = {
        top / "a": None,
        cifar_tree(top / "b", "parquet"): None,
        imagenet_shards(tree, top / "c", "parquet"): read_imagenet,
        sharding.cars_tree_and_shards(top / "tree", top / "d")[1]: read_cars,
        sharding.sop_tree_and_shards(top / "tree", top / "e")[1]: read_sop,
    }
    for folder, owner in owners.items():
        for read in {read_imagenet, read_cars, read_sop} - {owner}:
            with pytest.raises(UserError, match="Found no"):
                read(folder, cache)


@pytest.mark.parametrize("form", SECOND)
def test_a_missing_or_damaged_shard_is_named_and_can_be_replaced(tree, tmp_path, cache, form):
    shard = imagenet_shards(tree, tmp_path, form) / SECOND[form]
    whole = shard.read_bytes()
    shard.unlink()
    with pytest.raises(UserError, match=f"lacks 1 shard: {shard.name}"):
        read_imagenet(tmp_path, cache)
    assert not list(cache.iterdir())
    for content in (b"", b"version https://git-lfs", whole[: len(whole) // 2], bytes(600) + whole[600:], bytes(2048)):
        shard.write_bytes(content)
        with pytest.raises(UserError, match=f"{shard.name} is damaged"):
            read_imagenet(tmp_path, cache)
    first = {file: file.stat().st_mtime_ns for file in cache.rglob("images.pack")}
    shard.write_bytes(whole)
    assert contents(read_imagenet(tmp_path, cache)) == contents(read_imagenet(tree, cache))
    assert len(first) == 1 and all(file.stat().st_mtime_ns == time for file, time in first.items())


def test_absent_last_shards_a_missing_split_and_mixed_copies_are_named(tree, tmp_path, cache):
    flat = imagenet_shards(tree, tmp_path / "flat", "flat")
    assert "also has train_images_3.tar.gz, train_images_4.tar.gz, which" in read_imagenet(flat, cache).summary()
    (flat / "val_images.tar.gz").unlink()
    with pytest.raises(UserError, match="but no val shards"):
        read_imagenet(flat, cache)
    mixed = imagenet_shards(tree, imagenet_shards(tree, tmp_path / "mixed", "parquet"), "parquet", (4, 2))
    with pytest.raises(UserError, match=r"mixes two copies: train-00000-of-00003.* and train-00000-of-00004"):
        read_imagenet(mixed, cache)
    cifar = cifar_tree(tmp_path / "cifar", "parquet")
    (cifar / "train-00000-of-00001.parquet").rename(cifar / "train-00000-of-00002.parquet")
    assert "lacks train-00001-of-00002.parquet" in read_cifar100(cifar, cache).summary()


def test_images_without_a_label_are_counted_and_not_used(tree, tmp_path, cache):
    one, other = sorted(tree.glob("train/n00000000/*"))[:2]
    good, bad = one.read_bytes(), other.read_bytes()
    rows = [row(one, "n00000000_1.JPEG", label=0), *(row(other, "n00000000_2.JPEG", label=no) for no in (-1, None))]
    members = [("a.cls", b"0\r\n"), ("a.jpg", good), ("b.cls", b"-1"), ("b.jpg", bad), ("c.jpg", bad), ("._c.jpg", b"")]
    for split in ("train", "validation"):
        write_parquet(tmp_path / "parquet", split, rows, 1)
        write_tar(tmp_path / "webdataset" / f"imagenet1k-{split}-00.tar", [*members, ("README.md", b"")])
    for name in ("train_images_0", "val_images"):
        members = [("./x_n00000000.JPEG", good), ("b.JPEG", bad), ("c.JPEG", bad), ("README.md", b"")]
        write_tar(tmp_path / "flat" / f"{name}.tar.gz", members)
    for form in SECOND:
        data = read_imagenet(tmp_path / form, cache)
        assert contents(data)[1] == [([0], [good])] * 2
        assert data.summary().count("Left out 2 images without a label") == 2
        assert ("Left out 1 file of other types" in data.summary()) == (form != "parquet")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("a.cls", b"cat"), ("a.jpg", b"x")], "the label b'cat'"),
        ([("a.cls", b"1")], "0 images for the sample 'a'"),
        ([("a.jpg", b"x")], "No image in .* has a label"),
        ([("n00000001_1.cls", b"0"), ("n00000001_1.jpg", b"x")], "Label 0 is n00000000 in"),
    ],
)
def test_a_shard_with_wrong_contents_is_named(tree, tmp_path, cache, members, message):
    imagenet_shards(tree, tmp_path, "webdataset", (1, 1))
    write_tar(tmp_path / "imagenet1k-validation-00.tar", members)
    with pytest.raises(UserError, match=message) as refusal:
        read_imagenet(tmp_path, cache)
    assert "imagenet1k-validation-00.tar" in str(refusal.value)


def test_no_name_in_a_shard_leads_out_of_the_cache_or_over_another_image(tree, tmp_path):
    files, cache = sorted(tree.glob("train/n00000000/*")), tmp_path / "a" / "b" / "cache"
    starts = ["../" * 5, f"{tmp_path}/", "..\\..\\", "é\0" + "x" * 300 + "_"]
    names = [f"{start}n00000000_1_n00000000.JPEG" for start in starts]
    for split, flat in (("train", "train_images_0"), ("validation", "val_images")):
        rows = [row(file, name, label=0) for file, name in zip(files, names, strict=True)]
        write_parquet(tmp_path / "data" / "parquet", split, rows, 1)
        members = [
            (name.replace("..\\", "").replace("\0", ""), one["image"]["bytes"])
            for name, one in zip(names, rows, strict=True)
        ]
        write_tar(tmp_path / "data" / "flat" / f"{flat}.tar.gz", members)
    for form in ("parquet", "flat"):
        images = contents(read_imagenet(tmp_path / "data" / form, cache))[1][0][1]
        assert sorted(images) == sorted(file.read_bytes() for file in files)
    assert not list(tmp_path.rglob("*.JPEG"))
    with writing_images("shard", cache, 0, packed=False) as writer:
        for name, file in zip(names, files, strict=True):
            writer.add(name, file.read_bytes())
    assert [file.parent for file in tmp_path.rglob("*.JPEG")] == [cache / "0"] * 4

    with tarfile.open(tmp_path / "data" / "flat" / "val_images.tar.gz", "w:gz") as tar:
        link = tarfile.TarInfo(names[0])
        link.type, link.linkname = tarfile.SYMTYPE, str(files[0])
        tar.addfile(link, io.BytesIO())
    with pytest.raises(UserError, match=r"val_images\.tar\.gz has a link"):
        read_imagenet(tmp_path / "data" / "flat", cache)


def test_a_log_file_hears_of_progress_within_a_shard(tree, tmp_path, cache, monkeypatch, capsys):
    start_logging()
    monkeypatch.setattr(progress, "NEWS_SECONDS", -1)
    data = read_imagenet(imagenet_shards(tree, tmp_path, "flat"), cache)
    assert capsys.readouterr().out.count("\nunpack: ") == len(data.train) + len(data.test)


def test_all_shards_must_fit_before_any_is_unpacked(tree, tmp_path, cache, monkeypatch):
    imagenet_shards(tree, tmp_path, "parquet")
    usage = shutil.disk_usage(cache)._replace(free=sum(file.stat().st_size for file in tmp_path.glob("train*")))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match=r"Unpacking .* and 4 more needs .*cache_dir"):
        read_imagenet(tmp_path, cache)
    assert not list(cache.iterdir())


KILLED_IN_THE_21ST_IMAGE = """
import os, pathlib, signal, sys
from seqdraw.data.disk import packs
from seqdraw.data.readers import read_imagenet

append, written = packs.append, []
def append_or_die(pack, name, content):
    written.append(name)
    if len(written) == 21:
        pack.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    return append(pack, name, content)
packs.append = append_or_die
read_imagenet(*map(pathlib.Path, sys.argv[1:]))
"""


def test_unpacking_goes_on_at_the_shard_where_it_was_killed(tree, tmp_path, cache, monkeypatch):
    imagenet_shards(tree, tmp_path, "flat")
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_THE_21ST_IMAGE, tmp_path, cache])
    assert killed.returncode == -signal.SIGKILL
    assert list(cache.rglob("*.partial"))
    opened, tar_files = [], formats.tar_files
    monkeypatch.setattr(formats, "tar_files", lambda shard: opened.append(shard.name) or tar_files(shard))
    assert contents(read_imagenet(tmp_path, cache)) == contents(read_imagenet(tree, cache))
    assert not list(cache.rglob("*.partial"))
    assert opened == ["train_images_1.tar.gz", "train_images_2.tar.gz", "val_images.tar.gz"]


def test_jobs_that_start_together_unpack_each_shard_once(tree, tmp_path, cache, monkeypatch):
    imagenet_shards(tree, tmp_path, "flat")
    opened, tar_files = [], formats.tar_files
    monkeypatch.setattr(formats, "tar_files", lambda shard: opened.append(shard) or tar_files(shard))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: contents(read_imagenet(tmp_path, cache)), range(3)))
    assert found == [contents(read_imagenet(tree, cache))] * 3 and len(opened) == 4


def test_a_network_learns_imagenets_classes_from_hugging_faces_files(tmp_path):
    from tests.cli.test_predict import paint

    for label, colour in enumerate(("red", "lime", "blue", "yellow")):
        for number in range(11):
            split = "train" if number < 8 else "val"
            paint(tmp_path / "tree" / split / f"n0144{label:04}" / f"{number}.jpg", colour, 20 * label + number)
    imagenet_shards(tmp_path / "tree", tmp_path / "data" / "imagenet-1k" / "data", "parquet")
    small = "model=small_cnn model.width=8 dataset.image_size=16 loss=ce loss.k=1 trainer.batch_size=8"
    small += " optimizer.lr=0.025 trainer.epochs=15 trainer.eval_every=15 trainer.workers=0 trainer.plots=false"
    assert train(tmp_path / "runs", "dataset=imagenet", f"data_dir={tmp_path}/data", *small.split()) == 0
    result = result_of(only_run(tmp_path / "runs"))
    assert [result["provenance"]["data"][split] for split in ("train", "test")] == [32, 12]
    assert result["metrics"]["top1"] == 100
