import argparse
from pathlib import PurePosixPath

import numpy as np
import pytest
import torch
from torch import nn

from seqdraw.errors import UserError
from seqdraw.models.weights import load_weights


def network():
    return nn.Sequential(nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)), nn.Linear(4, 2))


def renamed(state, change):
    return {change(name): value for name, value in state.items()}


class Settings:
    """Unpickling this makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return make_folder, (self.path,)


def make_folder(path):
    path.mkdir()


ARGUMENTS = argparse.Namespace(lr=0.1, output=PurePosixPath("runs"))
SAVED = {
    "timm's script": lambda state: {"state_dict": state, "args": ARGUMENTS, "metric": np.float64(71.5), "epoch": 3},
    "with averaged weights": lambda state: {"state_dict": state, "state_dict_ema": network().state_dict()},
    "a tutorial": lambda state: {"model": "resnet18", "model_state_dict": state, "losses": np.ones(3)},
    "distributed": lambda state: renamed(state, "module.{}".format),
    "compiled": lambda state: renamed(state, "_orig_mod.{}".format),
    "compiled, then distributed": lambda state: {"model": renamed(state, "module._orig_mod.backbone.{}".format)},
    "compiled in part": lambda state: renamed(state, lambda name: name.replace("0.", "0._orig_mod.", 1)),
    "lightning": lambda state: {"state_dict": renamed(state, "model.{}".format)},
}


@pytest.mark.parametrize("style", SAVED)
def test_weights_load_however_they_were_saved(tmp_path, style):
    source, loaded = network(), network()
    torch.save(SAVED[style](source.state_dict()), tmp_path / "model_best.pth.tar")
    load_weights(loaded, str(tmp_path / "model_best.pth.tar"), head="1")
    torch.testing.assert_close(loaded.state_dict(), source.state_dict(), rtol=0, atol=0)


def test_the_format_before_zip_loads_with_its_arguments(tmp_path):
    source, loaded = network(), network()
    stored = {"state_dict": source.state_dict(), "args": argparse.Namespace(lr=0.1)}
    torch.save(stored, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    load_weights(loaded, str(tmp_path / "old.pth"), head="1")
    assert torch.equal(loaded[1].weight, source[1].weight)


def test_objects_beside_the_weights_are_not_built(tmp_path):
    source, loaded = network(), network()
    torch.save({"model": source.state_dict(), "settings": Settings(tmp_path / "sprung")}, tmp_path / "a.pt")
    load_weights(loaded, str(tmp_path / "a.pt"), head="1")
    assert torch.equal(loaded[1].weight, source[1].weight) and not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("stored", [network(), {"model": network()}, [1, 2], {"epoch": 3}])
def test_a_file_without_a_state_dict_is_refused(tmp_path, stored):
    torch.save(stored, tmp_path / "a.pt")
    with pytest.raises(UserError, match="Save a plain state dict"):
        load_weights(network(), str(tmp_path / "a.pt"), head="1")
