"""What a user's loss, noise model or metric is given, and the average of the weights."""

import copy
import signal
from itertools import cycle, islice

import pytest
import torch
import torch.nn.functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_avg_fn

from seqdraw.cli import evaluate
from seqdraw.engine.trainer import Trainer
from seqdraw.runs.reading import read_data, split_data
from seqdraw.tasks.classification import Classification
from tests.engine.test_runs import send
from tests.running import TINY, assert_same_ending, checkpoint_of, history_of, only_run, planned, result_of, train
from tests.tiers import slow_after

SMALL = [*TINY, "dataset.image_size=8", "trainer.precision=fp32"]


class Witness(torch.nn.Module):
    """Keeps what it is given."""

    def __init__(self, class_counts, num_samples, k=5, temperature=1, q=0, label_smoothing=0, weight=None):
        super().__init__()
        self.register_buffer("counts", class_counts)
        self.register_buffer("labels", torch.full((num_samples,), -1))
        self.register_buffer("visits", torch.zeros(num_samples))

    def forward(self, logits, target, index, progress):
        self.labels[index] = target
        self.visits[index] += 1
        return {"loss": F.cross_entropy(logits, target), "progress": progress, "two": 2.0}


def test_a_loss_gets_indices_counts_and_progress_sees_only_real_batches_and_logs_its_terms(tmp_path, capsys):
    arguments = [*SMALL, "noise=0.5", "loss=ce", f"loss._target_={__name__}.Witness"]
    assert train(tmp_path, *arguments) == 0
    (config,), state = planned(*arguments), checkpoint_of(only_run(tmp_path))["loss"]
    splits = split_data(config, read_data(config))
    labels = torch.from_numpy(splits.train.labels)
    assert torch.equal(state["labels"], labels) and torch.equal(state["counts"], labels.bincount())
    assert (state["visits"] == 2).all()
    history = history_of(only_run(tmp_path))
    assert [line["train_progress"] for line in history] == pytest.approx([4.5 / 20, 14.5 / 20])
    assert history[0]["train_two"] == 2 and "train_two" not in result_of(only_run(tmp_path))["metrics"]
    changed = (splits.train.labels != splits.true_labels["train"]).sum()
    assert f"Noise changed {changed} of the 300 training labels" in capsys.readouterr().out


def test_wrong_labels_fitted_counts_only_the_changed_ones(tmp_path):
    """Every label becomes the next class, which a network learns as well as the right one."""
    assert train(tmp_path, *TINY, "loss=ce", "noise=pair", "noise.rate=1", "trainer.epochs=5") == 0
    scores = result_of(only_run(tmp_path))["metrics"]
    assert scores["wrong_labels_fitted"] > 30 > scores["top1"]


@pytest.mark.integration
@pytest.mark.parametrize(
    "recipe",
    slow_after(
        2,
        [
            "loss=elr noise=0.5",
            "trainer.ema=0.9 trainer.patience=5 dataset.val_fraction=0.1",
            "loss=proxy_anchor trainer.ema=0.9",
        ],
    ),
)
def test_state_resumes_to_the_same_bits_and_scores_the_same_again(tmp_path, at_step, capsys, recipe):
    arguments = [*SMALL, *recipe.split(), "trainer.epochs=3"]
    train(tmp_path / "whole", *arguments)
    at_step(12, send(signal.SIGUSR2))
    assert [train(tmp_path / "broken", *arguments) for _ in range(2)] == [75, 0]
    assert_same_ending(only_run(tmp_path / "whole"), only_run(tmp_path / "broken"))
    capsys.readouterr()
    evaluate.main([str(only_run(tmp_path / "broken")), "--precision=fp32"])
    now, recorded = (line.split()[3:] for line in capsys.readouterr().out.splitlines())
    assert now == recorded


def warming_up(average, live, count):
    """As TensorFlow's and timm's averages do, counting from the first blend."""
    decay = min(0.6, (1 + int(count - 1)) / (10 + int(count - 1)))
    return decay * average + (1 - decay) * live


@pytest.mark.parametrize("warmup", [True, False])
def test_the_stored_weights_are_torchs_average(tmp_path, monkeypatch, warmup):
    averages, step = [], Trainer.train_step
    blend = warming_up if warmup else get_ema_avg_fn(0.6)

    def train_step(trainer, batch):
        step(trainer, batch)
        if not averages:
            averages.append(AveragedModel(copy.deepcopy(trainer.model), avg_fn=blend, use_buffers=True))
        averages[0].update_parameters(trainer.model)

    monkeypatch.setattr(Trainer, "train_step", train_step)
    assert train(tmp_path, *SMALL, "trainer.ema=0.6", f"trainer.ema_warmup={warmup}") == 0
    stored, expected = checkpoint_of(only_run(tmp_path))["model"], averages[0].module.state_dict()
    for name in (name for name in stored if stored[name].is_floating_point()):
        torch.testing.assert_close(stored[name], expected[name])


def test_an_average_that_would_outlast_the_run_scores_like_the_last_weights(tmp_path):
    endings = {"last": [], "warm": ["trainer.ema=0.9998"], "cold": ["trainer.ema=0.9998", "trainer.ema_warmup=false"]}
    for name, keys in endings.items():
        assert train(tmp_path / name, *SMALL, "loss=ce", "trainer.epochs=6", *keys) == 0
    last, warm, cold = (result_of(only_run(tmp_path / name))["metrics"]["top1"] for name in endings)
    assert warm > last - 5 and cold < last - 30


@pytest.mark.parametrize(("interval", "is_warned"), [(4, True), (1, False)])
def test_early_stopping_with_too_few_scores_says_so(tmp_path, capsys, interval, is_warned):
    stopping = ["dataset.val_fraction=0.2", "trainer.patience=10", "trainer.epochs=4"]
    assert train(tmp_path, *SMALL, *stopping, f"trainer.eval_every={interval}") == 0
    assert ("Add trainer.eval_every=1" in capsys.readouterr().err) == is_warned


def test_early_stopping_follows_a_metric_where_lower_is_better(tmp_path):
    stopping = ["dataset.val_fraction=0.2", "trainer.patience=2", "trainer.monitor=val_nll", "trainer.epochs=5"]
    assert train(tmp_path, *SMALL, *stopping) == 0
    result, history = result_of(only_run(tmp_path)), history_of(only_run(tmp_path))
    assert result["metrics"]["val_nll"] == min(line["val_nll"] for line in history) < history[0]["val_nll"]


@pytest.mark.parametrize(
    "recipe",
    ["loss=multi_similarity", "loss=supcon", "loss=supcon sampler=asr_ppo sampler.interval=4", "loss=proxy_anchor"],
)
def test_a_loss_of_pytorch_metric_learning_trains(tmp_path, recipe):
    assert train(tmp_path, *SMALL, *recipe.split(), "trainer.epochs=4", "trainer.eval_every=4") == 0
    history = history_of(only_run(tmp_path))
    assert history[-1]["train_loss"] < history[1]["train_loss"]


class Short(Classification):
    def batches(self, epoch, start):
        yield from islice(super().batches(epoch, start), 2)


class Endless(Classification):
    def batches(self, epoch, start):
        yield from cycle(super().batches(epoch, start))


@pytest.mark.parametrize(("task", "found"), [("Short", "2"), ("Endless", "more")])
def test_an_epoch_of_another_length_is_refused(tmp_path, capsys, task, found):
    assert train(tmp_path, *TINY, "loss=ce", f"task._target_={__name__}.{task}") == 1
    assert f"{task}.batches gave {found} batches in epoch 1" in capsys.readouterr().err
    assert result_of(only_run(tmp_path))["status"] == "failed" and not history_of(only_run(tmp_path))
