import io
import multiprocessing
import tarfile
import time

import numpy as np
import pytest

from seqdraw.data.cache import cached_arrays, cached_folder
from seqdraw.data.sources import unpacked
from seqdraw.errors import UserError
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
