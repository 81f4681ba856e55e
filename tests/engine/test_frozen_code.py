"""Cached features go by the code that made them."""

import importlib
import sys

import numpy as np
import pytest
import safetensors.torch

from seqdraw.engine import features
from seqdraw.models import small_cnn
from tests.running import planned, task_of

NETWORK = """import torch


class Net(torch.nn.Module):
    def __init__(self, outputs, image_size, weights, width):
        super().__init__()

    def forward(self, images):
        return {scale} * images.mean((2, 3))
"""


@pytest.fixture
def frozen(tmp_path):
    safetensors.torch.save_file(small_cnn(3, width=2).state_dict(), weights := tmp_path / "weights.safetensors")
    data = ["dataset=demo", "dataset.max_classes=6", "dataset.image_size=8", f"cache_dir={tmp_path}"]
    return [*data, "loss=ce", "model.frozen=true", "model.width=2", f"model.weights={weights}"]


def test_a_mended_network_gets_its_own_features(tmp_path, monkeypatch, frozen):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    rows = []
    for scale in (1, 2):
        (tmp_path / "mended.py").write_text(NETWORK.format(scale=scale))
        importlib.invalidate_caches()
        rows.append(task_of(*planned(*frozen, "model._target_=mended.Net")).splits.train.images)
        del sys.modules["mended"]
    np.testing.assert_array_equal(rows[1], 2 * rows[0])


@pytest.mark.parametrize(("version", "folders"), [(None, 2), ("99.0", 1)], ids=["an edit", "an upgrade"])
def test_our_networks_features_outlast_an_upgrade_and_not_an_edit(tmp_path, monkeypatch, frozen, version, folders):
    task_of(*planned(*frozen))
    monkeypatch.setattr(features, "code_digest", lambda *arguments, **options: "other code")
    if version:
        monkeypatch.setattr("seqdraw.__version__", version)
    task_of(*planned(*frozen))
    assert len(list(tmp_path.glob("features/v2-*"))) == folders
