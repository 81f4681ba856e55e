"""A stored run is refused where it is not the answer to the command."""

import importlib
import json
import shutil
import sys

import pytest

from tests.running import only_run, result_of, train
from tests.runs.test_finding import QUICK

LOSS = """import torch


class Scaled(torch.nn.Module):
    def __init__(self, k):
        super().__init__()

    def forward(self, logits, target):
        return {scale} * torch.nn.functional.cross_entropy(logits, target)
"""
OWN = [*QUICK, "loss=elr", "loss._target_=edited.Scaled", "~loss.momentum", "~loss.strength"]


@pytest.fixture
def write_loss(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(scale):
        (tmp_path / "edited.py").write_text(LOSS.format(scale=scale))
        sys.modules.pop("edited", None)
        importlib.invalidate_caches()

    yield write
    sys.modules.pop("edited", None)


def test_an_edit_is_refused_until_the_run_is_reused_or_trained_again(tmp_path, write_loss, capsys):
    write_loss(1)
    out_dir = tmp_path / "runs"
    assert train(out_dir, *OWN) == 0
    before = result_of(only_run(out_dir))["train_loss"]
    write_loss(5)
    for mode in ([], ["-m"], ["dry_run=true"]):
        assert train(out_dir, *mode, *OWN) == 1
        said = capsys.readouterr().err
        assert all(word in said for word in (str(tmp_path / "edited.py"), "rerun=true", "reuse=true"))
    assert train(out_dir, *OWN, "reuse=true") == 0 and result_of(only_run(out_dir))["train_loss"] == before
    assert train(out_dir, *OWN, "rerun=true") == 0 and result_of(only_run(out_dir))["train_loss"] > 3 * before
    assert train(out_dir, *OWN) == 0


def test_a_stopped_run_does_not_resume_across_an_edit_and_a_failed_one_is_retried(tmp_path, write_loss, at_step):
    command = [*OWN, "trainer.epochs=3", "trainer.checkpoint_minutes=0"]
    write_loss(1)
    at_step(3, lambda trainer: sys.exit(9))
    assert train(tmp_path / "stopped", *command) == 9
    write_loss("undefined")
    assert train(tmp_path / "stopped", *command) == 1 and not list(tmp_path.glob("stopped/*/result.json"))
    with pytest.raises(NameError):
        train(tmp_path / "stopped", *command, "reuse=true")
    write_loss(2)
    assert train(tmp_path / "stopped", *command) == 0


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out_dir = tmp_path_factory.mktemp("runs")
    assert train(out_dir, *QUICK, "loss=ce", "trainer.precision=fp32") == 0
    return out_dir


@pytest.fixture
def finished(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "runs")


def test_our_own_files_count_until_an_upgrade(finished, monkeypatch, capsys):
    file = only_run(finished) / "sources.json"
    sources = json.loads(file.read_text())
    sources["modules"]["seqdraw.engine.trainer"] = "before an edit"
    file.write_text(json.dumps(sources))
    assert train(finished, *QUICK, "loss=ce") == 1 and "engine/trainer.py" in capsys.readouterr().err
    monkeypatch.setattr("seqdraw.__version__", "99.0")
    assert train(finished, *QUICK, "loss=ce") == 0
    assert f"trained with seqdraw {sources['seqdraw']}." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("typed", "status", "message"),
    [
        ("trainer.precision=bf16", 1, "ended in fp32, not in bf16"),
        ("metrics.ece.bins=100", 1, "another metrics.ece"),
        ("-m trainer.precision=fp32,bf16", 2, "cannot be swept"),
        ("-m metrics.ece.bins=15,100", 2, "cannot be swept"),
        ("trainer.precision=auto", 0, ""),
    ],
)
def test_another_precision_or_metric_does_not_get_the_stored_scores(finished, capsys, typed, status, message):
    assert train(finished, *QUICK, "loss=ce", *typed.split()) == status
    printed = capsys.readouterr()
    assert message in printed.err and ("top1" in printed.out) == (status == 0)
