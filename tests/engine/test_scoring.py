"""Scoring less often changes a run's curves, and nothing else."""

import signal

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqdraw.config.schema import TrainerConfig
from seqdraw.engine.scoring import is_scored
from seqdraw.tasks import classification
from tests.engine.test_runs import send
from tests.running import TINY, checkpoint_of, history_of, only_run, planned, result_of, train
from tests.tiers import slow_after

SHORT = [*TINY, "dataset.fraction=0.4", "trainer.epochs=4"]
NOISY = [*SHORT, "loss=ce", "noise=0.8"]


def scored_epochs(out_dir, metric="top1"):
    return [line["epoch"] for line in history_of(only_run(out_dir)) if metric in line]


def assert_same_result(first, second):
    one, other = only_run(first), only_run(second)
    assert one.name == other.name and result_of(one)["metrics"] == result_of(other)["metrics"]
    torch.testing.assert_close(checkpoint_of(one)["model"], checkpoint_of(other)["model"], rtol=0, atol=0)


@given(st.integers(1, 300), st.integers(1, 50), st.integers(1, 20))
def test_a_thinned_curve_keeps_the_end_and_only_drops_points(epochs, interval, points):
    trainer = TrainerConfig(epochs=epochs, eval_every=interval, patience=None, curve_points=points)
    whole = {*range(interval, epochs, interval), epochs}
    kept = {epoch for epoch in range(1, epochs + 1) if is_scored(trainer, epoch)}
    assert epochs in kept and kept <= whole and len(kept) <= points
    assert kept == whole or len(whole) > points


@pytest.mark.parametrize(
    ("arguments", "metric", "epochs"),
    slow_after(
        1,
        [
            ([*NOISY, "trainer.ema=0.9"], "top1", [2, 4]),
            ([*SHORT, "loss=triplet", "sampler.interval=2", "dataset.val_fraction=0.3"], "recall@1", [0, 2, 4]),
            ([*NOISY, "trainer.patience=2", "dataset.val_fraction=0.2"], "top1", None),
        ],
    ),
)
def test_fewer_points_give_the_same_name_scores_and_weights(tmp_path, arguments, metric, epochs):
    assert train(tmp_path / "all", *arguments) == train(tmp_path / "few", *arguments, "trainer.curve_points=2") == 0
    assert_same_result(tmp_path / "all", tmp_path / "few")
    assert scored_epochs(tmp_path / "few", metric) == (epochs or scored_epochs(tmp_path / "all", metric))


def test_a_run_that_scored_every_epoch_is_resumed_and_then_found(tmp_path, at_step, capsys):
    at_step(5, send(signal.SIGUSR2))
    assert [train(tmp_path, *NOISY), train(tmp_path, *NOISY, "trainer.curve_points=1")] == [75, 0]
    assert "Resuming at step 5" in capsys.readouterr().out and scored_epochs(tmp_path) == [1, 4]
    assert train(tmp_path, *NOISY) == 0 and "already finished" in capsys.readouterr().out


@pytest.mark.parametrize("stopping", [[], ["trainer.patience=9", "dataset.val_fraction=0.2"]])
def test_wrong_labels_are_sampled_only_for_scores_that_cannot_be_the_result(tmp_path, monkeypatch, stopping):
    sizes, logits = [], classification.Classification._logits

    def counting(task, loader, indices=None):
        if loader is task.train:
            sizes.append(len(indices))
        return logits(task, loader, indices)

    monkeypatch.setattr(classification.Classification, "_logits", counting)
    monkeypatch.setattr(classification, "_WRONG_LABELS_FOR_CURVES", 10)
    assert train(tmp_path, *NOISY, *stopping) == 0
    data = result_of(only_run(tmp_path))["provenance"]["data"]
    wrong = round(data["train"] * data["labels_changed"] / 100)
    assert sizes[-1] == wrong > 40
    assert sizes == [wrong] * 4 if stopping else all(5 <= size <= 10 for size in sizes[:3])


@pytest.mark.parametrize(
    ("command", "interval"),
    [
        ("protocol=laptop", 80),
        ("protocol=laptop trainer.patience=10", 1),
        ("dataset=omniglot trainer.patience=3", 1),
        ("protocol=laptop trainer.patience=3 trainer.eval_every=5", 5),
    ],
)
def test_patience_scores_every_epoch_unless_an_interval_is_typed(command, interval):
    assert planned(*command.split(), "dataset.val_fraction=0.1")[0].trainer.eval_every == interval
