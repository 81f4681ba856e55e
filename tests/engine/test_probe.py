"""`recipe=probe` against scikit-learn, and a final model that trains on every image."""

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from seqdraw import api
from seqdraw.cli import evaluate
from seqdraw.models import small_cnn
from tests.data.test_leaks import table
from tests.data.trees import write_image
from tests.running import only_run, planned, result_of, task_of, train


@pytest.fixture
def probe(tmp_path):
    """On a tiny network, since the default one is a download."""
    weights = tmp_path / "weights.safetensors"
    safetensors.torch.save_file(small_cnn(3, width=8).state_dict(), weights)
    network = ["model=small_cnn", "model.width=8", f"model.weights={weights}", "dataset.image_size=8"]
    return ["recipe=probe", *network, "trainer.workers=0", "trainer.plots=false"]


@pytest.mark.parametrize("sizes", [[150, 10], [300, 90, 30, 10, 4, 3]])
def test_it_ends_at_scikit_learns_regression_on_long_tailed_classes(tmp_path, probe, sizes):
    for number, label in enumerate(np.arange(len(sizes)).repeat(sizes)):
        write_image(tmp_path / "photos" / str(label) / f"{number}.jpg", number, (8, 8))
    command = [*probe, "dataset=folder", f"data_dir={tmp_path / 'photos'}", "model.head_calibrated=false"]
    assert train(tmp_path / "runs", *command) == 0
    own = task_of(*planned(*command)).splits.train
    # With two classes scikit-learn has one row of weights, the difference of our two, whose penalty is twice theirs.
    peer = LogisticRegression(C=4 if len(sizes) == 2 else 2, class_weight="balanced", tol=1e-6, max_iter=1000)
    features = normalize(own.images - own.images.mean(0))
    expected = peer.fit(features, own.labels).predict_proba(features)
    found = api.load(only_run(tmp_path / "runs")).network.head(torch.from_numpy(own.images)).softmax(1).detach()
    assert np.abs(found.numpy() - expected).mean() < 0.01 < np.abs(expected - 1 / len(sizes)).mean() / 3


def test_its_probabilities_match_its_accuracy_on_new_images_and_rank_the_classes_as_before(tmp_path, probe):
    command = [*probe, "dataset=demo", "dataset.max_classes=40", "dataset.fraction=0.3", "trainer.epochs=40"]
    gaps, results = [], []
    for calibrated in ("false", "true"):
        results.append(api.train(f"out_dir={tmp_path / 'runs'}", *command, f"model.head_calibrated={calibrated}"))
        features = torch.from_numpy(task_of(*planned(*command)).splits.test.images)
        confidence = api.load(results[-1]["folder"]).network.head(features).softmax(1).amax(1).mean().item()
        gaps.append(abs(100 * confidence - results[-1]["metrics"]["top1"]))
    assert gaps[1] < 7 and gaps[0] > 15
    assert results[0]["metrics"]["top1"] == results[1]["metrics"]["top1"]


def test_it_needs_no_other_key():
    (config,) = planned("dataset=folder", "recipe=probe")
    assert (config.model["weights"], config.loss["name"], config.loss["k"]) == ("lvd142m", "ce", 1)


@pytest.mark.parametrize(
    ("keys", "counts"),
    [
        ("dataset=folder", {"train": 24}),
        ("dataset=folder dataset.val_fraction=0.25", {"train": 18, "validation": 6}),
        ("dataset=table dataset.train=[train,test]", {"train": 24}),
    ],
)
def test_a_final_model_trains_on_every_image_and_has_no_test_score(tmp_path, probe, keys, counts):
    rows = [(f"{'ab'[n % 2]}/{n}.jpg", "ab"[n % 2], "train" if n < 16 else "test") for n in range(24)]
    photos = table(tmp_path / "photos", "path,label,split", rows)
    assert (
        train(tmp_path / "runs", *probe, *keys.split(), f"data_dir={photos}", "dataset.test=none", "trainer.epochs=2")
        == 0
    )
    folder = only_run(tmp_path / "runs")
    result = result_of(folder)
    assert (counts | {"test": 0}).items() <= result["provenance"]["data"].items()
    assert all(name.startswith(("fitted_", "val_")) for name in result["metrics"]) and result["metrics"]
    assert api.load(folder).classes == ["a", "b"] and len(api.load_runs(folder.parent)) == 1
    evaluate.main([str(folder)])
