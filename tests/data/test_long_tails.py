import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqdraw.data.hold_out import long_tailed_subset
from seqdraw.data.images import ImageData, Split
from seqdraw.runs.reading import split_data
from tests.running import only_run, planned, result_of, train


def balanced(data_dir, cache_dir, classes=10, each=200):
    labels = np.arange(classes).repeat(each)
    pixels = np.random.default_rng(0).integers(90, size=(len(labels), 8, 8, 3)) + labels[:, None, None, None] % 10 * 16
    images = Split(pixels.astype(np.uint8), labels)
    return ImageData(images, images.take(np.arange(0, len(labels), 10)), classes, np.arange(classes) // 5)


@pytest.mark.parametrize(
    ("classes", "each", "factor", "total"), [(100, 500, 100, 10_847), (100, 500, 10, 19_573), (10, 5000, 100, 12_406)]
)
def test_the_counts_are_the_published_ones_and_noise_comes_after(classes, each, factor, total):
    data = balanced(None, None, classes, each)
    clean, noisy = (split_data(config, data) for config in planned(f"dataset.imbalance={factor}", "noise=0,0.5"))
    counts = np.bincount(clean.train.labels)
    assert (counts.sum(), counts[0], counts[-1], len(clean.test)) == (total, each, each // factor, len(data.test))
    assert np.array_equal(noisy.train.numbers, clean.train.numbers) and clean.digest() == clean.usual_digest


@given(st.lists(st.integers(0, 40), min_size=2, max_size=9).filter(any), st.floats(1, 200))
def test_any_set_keeps_every_class_and_its_order_of_sizes(sizes, factor):
    labels = np.arange(len(sizes)).repeat(sizes)
    kept = np.bincount(labels[long_tailed_subset(labels, factor, 0)], minlength=len(sizes))
    assert np.array_equal(kept > 0, np.array(sizes) > 0) and kept.max() == max(sizes)
    assert (np.diff(kept[np.argsort(-np.array(sizes), kind="stable")]) <= 0).all()


def test_a_run_reports_the_accuracy_of_its_large_middling_and_small_classes(tmp_path):
    data = ["dataset=demo", f"dataset._target_={__name__}.balanced", "dataset.image_size=8", "dataset.imbalance=50"]
    assert train(tmp_path, *data, "loss=ce", "model.width=4", "trainer.epochs=3", "trainer.plots=false") == 0
    rows = list(csv.DictReader((only_run(tmp_path) / "per_class.csv").read_text().splitlines()))
    assert [int(row["train_images"]) for row in rows] == [200, 129, 83, 54, 35, 22, 14, 9, 6, 4]
    scores, top1 = result_of(only_run(tmp_path))["metrics"], np.array([float(row["top1"]) for row in rows])
    expected = [top1[:2].mean(), top1[2:6].mean(), top1[6:].mean()]
    assert [scores[f"{name}_top1"] for name in ("many", "medium", "few")] == pytest.approx(expected)
    assert len(set(expected)) > 1
