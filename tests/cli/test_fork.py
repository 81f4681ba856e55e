"""Someone copies the repository and adds their own code inside the package."""

import json
import shutil
import subprocess
import sys

import pytest

from seqdraw import api
from tests.running import ROOT, TINY, train

LOSS = """import os
import traceback
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook


class Mine(torch.nn.Module):
    def __init__(self, q=0.7, temperature=0.07):
        super().__init__()
        print(f"built with {q} and {temperature}")

    def forward(self, logits, target):
        return torch.nn.functional.cross_entropy(logits, target)


def count_frames(*_):
    ours = [frame for frame in traceback.extract_stack()[:-1] if Path(frame.filename).is_relative_to(os.getcwd())]
    print(f"frames: {len(ours)}")


register_optimizer_step_pre_hook(count_frames)
"""
READER = """import numpy as np

from seqdraw.data.images import ImageData, Split


def read_blank(data_dir, cache_dir, flavour):
    split = Split(np.zeros((20, 8, 8, 3), np.uint8), np.arange(20) % 10)
    return ImageData(split, split, 10)
"""
FILES = {
    "src/seqdraw/losses/mine.py": LOSS,
    "src/seqdraw/data/readers/blank.py": READER,
    "configs/loss/mine.yaml": "_target_: seqdraw.losses.mine.Mine\nname: mine\n",
    "configs/dataset/blank.yaml": "_target_: seqdraw.data.readers.blank.read_blank\n"
    "name: blank\nnum_classes: 10\nflavour: 1\n",
}
COMMAND = ["dataset=blank", "loss=mine", "model=small_cnn", "model.width=2", "dataset.image_size=8"]
COMMAND += ["trainer.epochs=1", "trainer.plots=false"]


@pytest.mark.slow
def test_a_fork_runs_its_own_code_as_written(tmp_path):
    def run(*words, status=0):
        done = subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def edit(name, old, new):
        path = tmp_path / "src" / "seqdraw" / name
        path.write_text(path.read_text().replace(old, new, 1))

    for name in ("src", "configs", "scripts"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "train.py", tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    printed = run("train.py", *COMMAND)
    assert "built with 0.7 and 0.07" in printed and "built with 0 " not in printed
    frames = [int(line.split()[-1]) for line in printed.splitlines() if line.startswith("frames")]
    assert frames and max(frames) <= 7

    edit("losses/mine.py", "import os", "# A comment.\nimport os")
    edit("losses/svm.py", "import torch", "import os\nimport torch")  # A loss that this run does not use.
    (tmp_path / "src/seqdraw/losses/new.py").write_text("X = 1\n")
    run("train.py", "-m", *COMMAND, "dataset.flavour=1,2")
    results = sorted(tmp_path.glob("runs/*/result.json"))
    assert len(results) == 2, "a reader's argument makes another run"

    edit("losses/mine.py", "return torch", "return 2 * torch")
    assert "losses/mine.py" in run("train.py", *COMMAND, status=1)
    run("scripts/evaluate.py", results[0].parent, "--json", "scores.json")  # The installed copy has no such loss.
    assert json.loads((tmp_path / "scores.json").read_text())["top1"] == 10


class Broken:
    def __init__(self, **_):
        raise ValueError("a bug of mine")


class BrokenLater:
    def __new__(cls, **_):
        import torch

        loss = torch.nn.Identity()
        loss.forward = lambda logits, target: {}["a bug of mine"]
        return loss


@pytest.mark.parametrize(
    ("name", "error", "place"), [("Broken", ValueError, "__init__"), ("BrokenLater", KeyError, "<lambda>")]
)
def test_a_bug_in_your_code_is_raised_from_where_it_is(tmp_path, name, error, place):
    with pytest.raises(error, match="a bug of mine") as raised:
        train(tmp_path, *TINY, "loss=ce", f"loss._target_={__name__}.{name}")
    assert raised.traceback[-1].name == place


def test_the_api_keeps_a_bug_as_the_cause(tmp_path):
    with pytest.raises(api.RunFailed) as raised:
        api.train(f"out_dir={tmp_path}", *TINY, "loss=ce", f"loss._target_={__name__}.BrokenLater")
    assert isinstance(raised.value.__cause__, KeyError)


def test_hydra_full_error_shows_where_a_refusal_came_from(tmp_path, monkeypatch):
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    with pytest.raises(ValueError, match="Did you mean"):
        train(tmp_path, "trainer.epoch=3")
