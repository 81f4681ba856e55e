import errno
import io
import multiprocessing
import shutil
import tarfile
import time
import zipfile

import numpy as np
import pytest

from seqdraw.data.disk.archives import unpacked
from seqdraw.data.disk.cache import cached_arrays, cached_folder
from seqdraw.errors import UserError
from seqdraw.files import write_text
from tests.data import trees


@pytest.mark.parametrize("kind", ["arrays", "folder"])
def test_eight_jobs_build_a_cache_once(tmp_path, kind):
    context = multiprocessing.get_context("fork")
    together = context.Barrier(8)

    def build(folder=tmp_path):
        with (tmp_path / "builds").open("a") as tally:
            tally.write("x")
        time.sleep(0.3)
        (folder / "done").touch()
        return {"numbers": np.arange(3)}

    def job():
        together.wait()
        if kind == "arrays":
            assert cached_arrays(tmp_path / "cache" / "a.npz", build)["numbers"].tolist() == [0, 1, 2]
        else:
            assert (cached_folder(tmp_path / "cache" / "a", build) / "done").exists()

    jobs = [context.Process(target=job) for _ in range(8)]
    for process in jobs:
        process.start()
    for process in jobs:
        process.join()
    assert [process.exitcode for process in jobs] == [0] * 8
    assert (tmp_path / "builds").read_text() == "x"


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:4000] + b"?" + b[4001:]])
def test_a_damaged_cache_is_built_again(tmp_path, damage):
    file, numbers = tmp_path / "a.npz", np.arange(1000)
    cached_arrays(file, lambda: {"numbers": numbers})
    file.write_bytes(damage(file.read_bytes()))
    assert np.array_equal(cached_arrays(file, lambda: {"numbers": numbers})["numbers"], numbers)


def test_what_a_killed_build_left_is_not_used(tmp_path):
    trees.write_image(tmp_path / ".a.partial" / "stale.jpg", 0)
    folder = cached_folder(tmp_path / "a", lambda folder: (folder / "fresh").touch())
    assert [path.name for path in folder.iterdir()] == ["fresh"]


@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_a_half_downloaded_archive_is_named_and_leaves_nothing(tmp_path, kind):
    (archive,) = trees.archived(trees.cub_tree(tmp_path / "cub"), tmp_path / "data", kind).iterdir()
    archive.write_bytes(archive.read_bytes()[:-3000])
    with pytest.raises(UserError, match=f"{archive.name} is damaged"):
        unpacked(archive, tmp_path / "cache")
    assert not [path for path in (tmp_path / "cache" / "unpacked").iterdir() if path.is_dir()]


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../../../escaped"), io.BytesIO())
    with pytest.raises(UserError, match="leads outside"):
        unpacked(tmp_path / "a.tar", tmp_path / "cache")
    assert not list(tmp_path.rglob("escaped"))


def tar_with_links(file, links):
    with tarfile.open(file, "w") as tar:
        for name, target in links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, str(target)
            tar.addfile(link)
        (image := tarfile.TarInfo("all/cat/1.jpg")).size = 3
        tar.addfile(image, io.BytesIO(b"cat"))
    return file


def test_links_within_an_archive_lead_to_their_images(tmp_path):
    links = {"test/cat/2.jpg": "../../train/cat/1.jpg", "train/cat": "../all/cat", "notes.md": "../notes.md"}
    folder = unpacked(tar_with_links(tmp_path / "a.tar", links), tmp_path / "cache")
    assert [(folder / path).read_text() for path in ("train/cat/1.jpg", "test/cat/2.jpg")] == ["cat"] * 2
    assert not (folder / "notes.md").is_symlink()


@pytest.mark.parametrize("name", ["all/cat/2.jpg", "all/dog", "all"])
@pytest.mark.parametrize("target", ["{}", "../../../../..", "nothing"])
def test_an_archive_whose_images_or_folders_lie_outside_it_is_refused(tmp_path, name, target):
    (outside := tmp_path / "a" / "b" / "outside").mkdir(parents=True)
    archive = tar_with_links(tmp_path / "a.tar", {name: target.format(outside)})
    with pytest.raises(UserError, match=f"lacks the content of {name}, .*--dereference"):
        unpacked(archive, outside.with_name("cache"))
    assert not list(tmp_path.rglob("*.jpg"))


@pytest.mark.parametrize(
    ("kind", "name"), [("gztar", "a.tgz"), ("gztar", "a.tar"), ("xztar", "a.tar"), ("zip", "a.zip")]
)
def test_a_small_archive_that_holds_more_than_the_disk_is_refused_before_any_write(tmp_path, monkeypatch, kind, name):
    (tmp_path / "blank").mkdir()
    for number in range(10):
        (tmp_path / "blank" / f"{number}.bmp").write_bytes(bytes(10**5))
    (made,) = trees.archived(tmp_path / "blank", tmp_path / "data", kind).iterdir()
    archive, usage = made.rename(tmp_path / name), shutil.disk_usage(tmp_path)
    assert archive.stat().st_size < 10**4
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**6 - 1))
        for library in (tarfile.TarFile, zipfile.ZipFile):
            patch.setattr(library, "extractall", None)
        with pytest.raises(UserError, match=r"needs 0\.001 GB"):
            unpacked(archive, tmp_path / "cache")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**6))
    assert len(list(unpacked(archive, tmp_path / "cache").rglob("*.bmp"))) == 10


def test_a_tar_cut_anywhere_before_its_end_is_refused(tmp_path):
    with tarfile.open(tmp_path / "whole.tar", "w", format=tarfile.GNU_FORMAT) as tar:
        for name in "abc":
            (member := tarfile.TarInfo(name)).size = 300
            tar.addfile(member, io.BytesIO(bytes(300)))
    for length in [*range(0, 3 * 1024 + 1, 256), 1100, 2500]:
        (cut := tmp_path / f"{length}.tar").write_bytes((tmp_path / "whole.tar").read_bytes()[:length])
        with pytest.raises(UserError, match="damaged"):
            unpacked(cut, tmp_path / "cache")


def test_a_zip_from_powershell_has_its_folders(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        zipped.writestr("pets\\", "")
        zipped.writestr("pets\\cat\\1.jpg", "cat")
    assert (unpacked(tmp_path / "a.zip", tmp_path / "cache") / "pets" / "cat" / "1.jpg").read_text() == "cat"


@pytest.mark.parametrize(("field", "value", "cause"), [("compress_type", 9, "Deflate64"), ("flag_bits", 1, "password")])
def test_a_zip_that_python_cannot_read_names_the_cause_and_the_way_out(tmp_path, field, value, cause):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        zipped.writestr("cat/1.jpg", "cat")
        setattr(zipped.infolist()[0], field, value)
    with pytest.raises(UserError, match=f"{cause}.*7-Zip"):
        unpacked(tmp_path / "a.zip", tmp_path / "cache")


@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_an_archive_is_not_unpacked_without_room(tmp_path, monkeypatch, kind):
    (archive,) = trees.archived(trees.class_tree(tmp_path / "pets", "ab", 2), tmp_path / "data", kind).iterdir()
    usage = shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match=r"needs .* GB.*free space.*cache_dir"):
        unpacked(archive, tmp_path / "cache")


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT, errno.EROFS])
def test_a_full_or_read_only_disk_names_the_path_and_the_key(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "refused")

    write_text(tmp_path / "result.json", "old")
    monkeypatch.setattr("os.fsync", refuse)
    for write, message in (
        (lambda: write_text(tmp_path / "result.json", "new"), r"result\.json .*out_dir"),
        (lambda: cached_arrays(tmp_path / "a.npz", lambda: {"a": np.ones(1)}), r"a\.npz .*cache_dir"),
        (lambda: cached_folder(tmp_path / "b", refuse), "/b .*cache_dir"),
    ):
        with pytest.raises(UserError, match=f"^Cannot write .*{message}"):
            write()
    assert (tmp_path / "result.json").read_text() == "old" and not list(tmp_path.glob("*partial"))


def test_an_unreadable_source_is_not_blamed_on_the_cache(tmp_path):
    def build(_):
        raise PermissionError(errno.EACCES, "refused", str(tmp_path / "data" / "a.tar"))

    with pytest.raises(PermissionError):
        cached_folder(tmp_path / "cache" / "a", build)
