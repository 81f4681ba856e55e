import shutil

import numpy as np
import pytest

from seqdraw.data import decode
from seqdraw.data.decode import refuse_missing, without_broken
from seqdraw.data.disk import changes, listing
from seqdraw.data.disk.changes import checksum
from seqdraw.data.readers import read_folder, read_imagenet
from seqdraw.errors import UserError
from tests.data import trees


@pytest.mark.parametrize("most_watched", [3, 1000], ids=["long index", "short index"])
def test_an_empty_file_that_is_mended_in_place_stops_the_error(tmp_path, cache, monkeypatch, most_watched):
    monkeypatch.setattr(listing, "_MOST_WATCHED", most_watched)
    monkeypatch.setattr(listing, "_WATCHED_SAMPLE", 1)
    (file := trees.imagenet_tree(tmp_path) / "train" / "n00000003" / "1.JPEG").write_bytes(b"")
    with pytest.raises(UserError, match=r"1\.JPEG is missing or empty"):
        refuse_missing(read_imagenet(tmp_path, cache))
    trees.write_image(file, 0)
    assert trees.contents(read_imagenet(tmp_path, cache)) == trees.contents(read_imagenet(tmp_path, cache / "fresh"))


def test_a_skipped_file_is_named_and_comes_back_once_mended(tmp_path, cache):
    trees.class_tree(tmp_path / "test", "ab", 1)
    file = trees.class_tree(tmp_path / "train", "ab", 100) / "a" / "7.jpg"
    whole = file.read_bytes()
    file.write_bytes(bytes(len(whole)))
    kept = without_broken(read_folder(tmp_path, cache), cache)
    assert kept.skipped == 1 and f"Left out 1 broken or missing image: {file}." in kept.summary()
    file.write_bytes(whole)
    assert without_broken(read_folder(tmp_path, cache), cache).skipped == 0


def test_an_earlier_reading_loses_the_same_broken_files_without_decoding_again(tmp_path, cache, monkeypatch):
    (trees.class_tree(tmp_path, "ab", 10) / "a" / "3.jpg").write_bytes(b"junk")
    without_broken(read_folder(tmp_path, cache), cache)
    monkeypatch.setattr(decode, "_decodes", None)
    earlier = trees.as_read_before(tmp_path, cache, "dataset.skip_broken=true")
    assert (earlier.skipped, len(earlier.train) + len(earlier.test)) == (1, 19)


@pytest.mark.parametrize("quick_bytes", [0, 2**20], ids=["cached", "read each time"])
def test_the_checksum_notices_a_swap_that_the_fingerprint_misses(tmp_path, cache, monkeypatch, quick_bytes):
    monkeypatch.setattr(changes, "_QUICK_BYTES", quick_bytes)
    root = tmp_path / "data"
    trees.class_tree(root / "test", "ab", 1)
    for name in "ab":
        (root / "train" / name).mkdir(parents=True)
        for size in range(1, 101):
            (root / "train" / name / f"{size}.bmp").write_bytes(name.encode() * size)
    before = read_folder(root, cache)
    fingerprint, summed = before.fingerprint, checksum(before, cache)
    assert checksum(read_folder(shutil.copytree(root, tmp_path / "copy"), cache), cache) == summed
    for name, other in ("ab", "ba"):
        (root / "train" / name / "2.bmp").write_bytes(other.encode() * 2)
    after = read_folder(root, cache)
    assert after.fingerprint == fingerprint and checksum(after, cache) != summed
    monkeypatch.setattr(changes, "MOST_FILES", 200)
    assert checksum(after, cache) is None


def test_splits_from_different_folders_join(tmp_path, cache):
    first, second = (read_folder(trees.class_tree(tmp_path / name, "ab", 3), cache).train for name in ("x", "y"))
    joined = first.join(second)
    assert joined.images.locations() == first.images.locations() + second.images.locations()
    assert np.array_equal(joined.labels, np.concatenate([first.labels, second.labels]))
