"""The noise models, and the files that two of them read."""

import shutil

import numpy as np
import pytest
import torch

from seqdraw.data import noise
from seqdraw.data.disk.noise_files import read_human_labels
from seqdraw.errors import UserError
from seqdraw.runs.reading import read_data, split_data
from tests.data.trees import Trap
from tests.running import planned

LABELS = np.arange(3).repeat(20_000)
ROWS = [[0.5, 0.5, 0], [0, 1, 0], [0.1, 0.2, 0.7]]


def transitions(noisy):
    return np.histogram2d(LABELS, noisy, 3)[0] / 20_000


def test_pair_noise_goes_to_the_next_class():
    expected = 0.55 * np.eye(3) + 0.45 * np.roll(np.eye(3), 1, 1)
    np.testing.assert_allclose(transitions(noise.pair(LABELS, 3, 0.45, 0)), expected, atol=0.01)


@pytest.mark.parametrize(
    "content",
    [
        b"0.5,0.5,0\n0,1,0\n0.1,0.2,0.7\n",
        "0,5;0,5;0\r\n0;1;0\r\n\r\n0,1;0,2;0,7\r\n".encode("utf-8-sig"),
        b"0.5\t0.5\t0\n0\t1\t0\n0.1\t0.2\t0.7",
        b"# from numpy\n5.0e-01 5.0e-01 0\n0  1 0\n1e-1 2e-1 7e-1\n",
        None,
    ],
)
def test_a_matrix_gives_its_rows_however_it_was_saved(tmp_path, content):
    file = tmp_path / ("m.csv" if content else "m.npy")
    file.write_bytes(content) if content else np.save(file, ROWS)
    np.testing.assert_allclose(transitions(noise.matrix(LABELS, 3, 1, 0, str(file))), ROWS, atol=0.01)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,0,0\n0,0.9,0\n0,0,1", "row 2 sums to 0.9"),
        ("1,0,0\n0,1,0\n-1,1,1", "row 3 .* least entry is -1"),
        ("1,0,0\n0,nan,1\n0,0,1", "row 2"),
        ("1,0,0\n0,1\n0,0,1", "row 2, of 2 numbers"),
        ("1,0,0\n0,1,0", "no row 3"),
        ("1,0,0\n" * 4, "row 4"),
        ("1,0,0\n#DIV/0!,1,0\n0,0,1", "line 2"),
        ("cat,dog,fox\n1,0,0", "line 1"),
    ],
)
def test_a_wrong_matrix_is_refused_with_its_row(tmp_path, text, message):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        noise.matrix(LABELS, 3, 1, 0, str(tmp_path / "m.csv"))


def test_a_matrix_that_is_not_utf_8_is_refused(tmp_path):
    (tmp_path / "m.csv").write_text("1,0,0\n0,1,0\n0,0,1", "utf-16")
    with pytest.raises(UserError, match=r"m.csv, line 1: this is not UTF-8 text. Save"):
        noise.matrix(LABELS, 3, 1, 0, str(tmp_path / "m.csv"))


def test_validation_labels_get_the_same_noise_and_training_labels_stay_as_they_were():
    plain, both = planned("dataset=demo", "dataset.val_fraction=0.3", "noise=0.5", "noise.validation=false,true")
    clean, noisy = (split_data(config, read_data(config)) for config in (plain, both))
    assert np.array_equal(clean.train.labels, noisy.train.labels)
    assert np.array_equal(clean.test.labels, noisy.test.labels)
    assert (clean.validation.labels != noisy.validation.labels).mean() == pytest.approx(0.4, abs=0.04)


def test_a_file_of_human_labels_runs_no_code(tmp_path):
    torch.save({"clean_label": Trap(tmp_path / "sprung")}, tmp_path / "labels.pt")
    with pytest.raises(UserError, match="is damaged"):
        read_human_labels(str(tmp_path / "labels.pt"))
    assert not (tmp_path / "sprung").exists()


def test_human_labels_go_to_their_own_images_or_are_refused(tmp_path):
    """An image's pixels are its place in the files."""
    draw, folder = np.random.default_rng(0), tmp_path / "cifar-100-binary"
    clean, crowd = draw.permutation(200) % 100, draw.integers(100, size=200)
    records = np.column_stack([clean // 5, clean, np.arange(200)[:, None].repeat(3072, 1)]).astype(np.uint8)
    folder.mkdir()
    records[:100].tofile(folder / "test.bin")
    torch.save({"clean_label": clean, "noisy_label": crowd}, tmp_path / "CIFAR-100_human.pt")
    (config,) = planned("noise=human", f"data_dir={tmp_path}", f"cache_dir={tmp_path / 'cache'}")

    records.tofile(folder / "train.bin")
    data = read_data(config)
    train = split_data(config, data).train
    assert np.array_equal(train.labels, crowd[data.images(train.numbers)[:, 0, 0, 0]])

    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    records[::-1].tofile(folder / "train.bin")
    with pytest.raises(UserError, match="not in the order"):
        split_data(config, read_data(config))


def test_the_real_human_labels_are_40_percent_wrong(real_data):
    clean, crowd = read_human_labels(str(real_data / "cifar100n" / "CIFAR-100_human.pt"))
    assert len(clean) == 50_000 and (clean != crowd).mean() == pytest.approx(0.402, abs=0.001)


@pytest.mark.parametrize("kind", ["superclass", "symmetric", "pair"])
@pytest.mark.parametrize("whole_classes", ["false", "true"])
def test_noise_in_retrieval_keeps_to_each_parts_classes_and_spares_the_test_labels(kind, whole_classes):
    common = ["dataset=demo", "loss=triplet", f"dataset.val_whole_classes={whole_classes}", "dataset.val_fraction=0.3"]
    noise = [f"noise={kind}", "noise.rate=0.5", "noise.validation=true"]
    clean, noisy = (split_data(one, read_data(one)) for more in ([], noise) for one in planned(*common, *more))
    assert np.array_equal(clean.test.labels, noisy.test.labels) and clean.digest() == noisy.digest()
    for before, after in ((clean.train, noisy.train), (clean.validation, noisy.validation)):
        assert set(after.labels) <= set(before.labels) and 0.1 < (after.labels != before.labels).mean() < 0.62
