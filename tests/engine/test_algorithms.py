"""Co-teaching and SAM against their papers' steps, and what any algorithm gets from the engine."""

import copy
import csv
import math
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from seqdraw import api
from seqdraw.algorithms import SAM, Algorithm, CoTeaching, Learner, Samples, Training
from seqdraw.cli import evaluate
from seqdraw.cli.plan import plan
from seqdraw.config.overrides import typed_axes
from seqdraw.data.images import Split
from seqdraw.engine.train import build_optimizer
from seqdraw.errors import UserError
from seqdraw.losses import EarlyLearningLoss
from seqdraw.models import small_cnn
from seqdraw.runs.name import settings
from seqdraw.tasks.classification import Classification
from tests.data.trees import class_tree
from tests.engine.test_runs import send
from tests.running import (
    TINY,
    _composer,
    assert_same_ending,
    checkpoint_of,
    history_of,
    only_run,
    planned,
    result_of,
    task_of,
    train,
)

SMALL = [*TINY, "dataset.image_size=8", "trainer.precision=fp32", "noise=0.5"]
BOTH = ["coteaching", "sam"]


def learner_of(loss=None, dropout=0.0):
    model = nn.Sequential(nn.Linear(6, 9), nn.BatchNorm1d(9), nn.Tanh(), nn.Dropout(dropout), nn.Linear(9, 4))
    return Learner(model, loss or nn.CrossEntropyLoss())


def ready(algorithm, wrong=0, scale=1.0):
    labels = np.zeros(100, int)
    true_labels = (np.arange(100) < wrong).astype(int)
    algorithm.setup(Training(Split(labels, labels), true_labels, [], 200, learner_of, lambda loss: scale * loss))
    return algorithm


def samples_of(count=40):
    return Samples(torch.randn(count, 6), torch.randint(4, (count,)), torch.arange(count))


def gradients(loss, module):
    return torch.autograd.grad(loss, list(module.parameters()), retain_graph=True)


@pytest.mark.parametrize(("epoch", "kept"), [(1, 40), (2, 38), (6, 30), (10, 22), (200, 22)])
def test_each_network_trains_on_the_others_easiest_samples(epoch, kept):
    algorithm, learner, samples = ready(CoTeaching(), wrong=44), learner_of(), samples_of()
    loss = algorithm(learner, samples, epoch)["loss"]
    networks = learner.model, algorithm.peer.model
    losses = [F.cross_entropy(network(samples.images), samples.labels, reduction="none") for network in networks]
    for network, own, other in zip(networks, losses, reversed(losses), strict=True):
        easiest = sorted(range(40), key=other.tolist().__getitem__)[:kept]
        torch.testing.assert_close(gradients(loss, network), gradients(own[easiest].mean(), network))


@pytest.mark.parametrize("given", ["algorithm.forget_rate=0.2", "noise=0", "noise=symmetric noise.rate=0"])
def test_co_teaching_is_refused_until_it_is_given_the_share_of_wrong_labels(given):
    command = [*TINY, "loss=ce", "algorithm=coteaching"]
    with pytest.raises(UserError, match=r"algorithm\.forget_rate"):
        task_of(*planned(*command))
    assert isinstance(task_of(*planned(*command, *given.split())).algorithm, CoTeaching)


@pytest.mark.parametrize("scale", [1.0, 1024.0])
def test_sam_takes_the_gradient_at_the_moved_weights_and_moves_nothing_else(scale):
    learner, samples = learner_of(EarlyLearningLoss(40, 4), dropout=0.3), samples_of()
    once, moved = copy.deepcopy(learner), copy.deepcopy(learner)
    torch.manual_seed(1)
    first = gradients(once(samples)["loss"], once)
    length = torch.cat([gradient.flatten() for gradient in first]).norm()
    for weight, gradient in zip(moved.parameters(), first, strict=True):
        weight.data += 0.5 * gradient / length
    torch.manual_seed(1)
    expected = gradients(moved(samples)["loss"], moved)

    torch.manual_seed(1)
    loss = ready(SAM(rho=0.5), scale=scale)(learner, samples, 1)["loss"]
    torch.testing.assert_close(gradients(loss, learner), expected)
    torch.testing.assert_close(learner.state_dict(), once.state_dict(), rtol=0, atol=0)


def test_sam_stays_put_after_an_overflow():
    learner, samples = learner_of(), samples_of()
    terms = ready(SAM(), scale=math.inf)(learner, samples, 1)
    assert terms["loss"] == terms["unmoved_loss"]


@pytest.mark.parametrize(
    "algorithm", ["sam algorithm.rho=0", f"sam ~algorithm.rho algorithm._target_={__name__}.Plain"]
)
def test_an_algorithm_that_changes_nothing_ends_like_the_plain_step(tmp_path, algorithm):
    assert train(tmp_path / "plain", *SMALL, "loss=wswr") == 0
    assert train(tmp_path / "with", *SMALL, "loss=wswr", *f"algorithm={algorithm}".split()) == 0
    plain, with_one = (checkpoint_of(only_run(tmp_path / name))["model"] for name in ("plain", "with"))
    torch.testing.assert_close(with_one, plain, rtol=0, atol=0)


class Plain(Algorithm):
    pass


@pytest.mark.parametrize("algorithm", BOTH)
def test_it_takes_every_classification_loss(algorithm):
    metric = {"contrastive", "margin", "multi_similarity", "proxy_anchor", "supcon", "triplet"}
    for loss in set(_composer().options("loss")) - metric:
        mixed = ["augment=mixup"] if loss == "ce" else []
        task = task_of(*planned(*SMALL, f"algorithm={algorithm}", f"loss={loss}", *mixed))
        task.loss(next(task.batches(2, 0)))["loss"].backward()
        trained = [weight for part in task.parts.values() for weight in part.parameters()]
        assert all(weight.grad.isfinite().all() for weight in trained) and trained[0].grad.any(), loss


def test_the_peer_has_first_weights_of_its_own_and_the_first_network_keeps_its():
    plain, one, again = (task_of(*planned(*SMALL, f"algorithm={name}")) for name in ("none", *["coteaching"] * 2))
    torch.testing.assert_close(one.model.state_dict(), plain.model.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(one.algorithm.state_dict(), again.algorithm.state_dict(), rtol=0, atol=0)
    assert not torch.equal(one.algorithm.peer.model[0].weight, one.model[0].weight)
    assert "algorithm" in one.uncapturable


def test_a_peers_loss_keeps_its_own_rate():
    (config,), loss = planned(*SMALL), nn.Linear(1, 1)
    loss.learning_rate = 0.007
    parts = {"model": nn.Linear(1, 1), "algorithm": learner_of(loss)}
    groups = build_optimizer(config, parts, task_of(config).runtime).param_groups
    assert [(len(group["params"]), group["lr"]) for group in groups] == [(2, 0.1), (6, 0.1), (2, 0.007)]


@pytest.mark.integration
@pytest.mark.parametrize("recipe", ["algorithm=coteaching loss=elr", "algorithm=sam trainer.precision=fp16 loss=ce"])
def test_it_resumes_to_the_same_bits_and_its_run_opens(tmp_path, at_step, capsys, recipe):
    arguments = [*SMALL, *recipe.split(), "trainer.ema=0.9"]
    assert train(tmp_path / "whole", *arguments) == 0
    at_step(12, send(signal.SIGUSR2))
    assert [train(tmp_path / "broken", *arguments) for _ in range(2)] == [75, 0]
    whole, broken = only_run(tmp_path / "whole"), only_run(tmp_path / "broken")
    assert_same_ending(whole, broken)
    torch.testing.assert_close(checkpoint_of(whole)["algorithm"], checkpoint_of(broken)["algorithm"], rtol=0, atol=0)
    assert result_of(broken)["status"] == "finished" and len(api.load(broken).classes) == 10
    assert history_of(broken)[-1]["train_loss"] < history_of(broken)[0]["train_loss"]
    config = broken / "config.yaml"
    config.write_text(config.read_text().replace("seqdraw.algorithms.", "never.imported."))
    capsys.readouterr()
    evaluate.main([str(broken), "--precision=fp32"])
    assert "top1" in capsys.readouterr().out


@pytest.mark.parametrize("arguments", ["protocol=laptop", "dataset=imagenet", "dataset=folder recipe=finetune"])
def test_recipes_and_protocols_stay_as_they_are(arguments):
    (plain,), (with_one,) = (planned("loss=ce", f"algorithm={name}", *arguments.split()) for name in ("none", "sam"))
    assert {key: value for key, value in settings(with_one).items() if "algorithm." not in key} == settings(plain)
    assert with_one.protocol == plain.protocol


@pytest.mark.parametrize(
    ("arguments", "devices", "words"),
    [
        ("algorithm=sam", 2, "2 devices"),
        ("algorithm=sam trainer.compile=true", 1, "trainer.compile"),
        ("algorithm=sam dataset=cub", 1, "task=retrieval"),
        ("algorithm=sam algorithm.rho=-1", 1, "algorithm.rho=-1"),
        ("algorithm=coteaching algorithm.rho=1", 1, "no key algorithm.rho"),
        ("algorithm=sam algorithm._target_=torch.nn.Identity ~algorithm.rho", 1, "subclass"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(arguments, devices, words):
    with pytest.raises(UserError, match=words):
        plan(_composer(), typed_axes(arguments.split()), devices)


class OwnStep(Classification):
    def loss(self, batch):
        images, labels = self.train.load(batch.inputs)
        return F.cross_entropy(self.model(images), labels)


def test_a_task_that_would_ignore_the_algorithm_is_refused(tmp_path, capsys):
    assert train(tmp_path, *SMALL, "algorithm=sam", f"task._target_={__name__}.OwnStep") == 1
    assert "never runs the algorithm" in capsys.readouterr().err


class Witness(Algorithm):
    def setup(self, training):
        self.training_set = training
        self.register_buffer("seen_label", torch.full((len(training.split),), -1))

    def forward(self, learner, samples, epoch):
        self.seen_label[samples.index] = samples.labels
        return learner(samples)

    def after_epoch(self, epoch):
        return {"tenfold": 10 * epoch}

    def files(self):
        return {"seen.csv": self.training_set.table({"seen": self.seen_label})}


def test_a_sample_is_traced_to_its_file_on_frozen_features(tmp_path):
    classes = ["=ash", "elm", "fir"]
    data = class_tree(tmp_path / "images", classes, per_class=12)
    torch.save(small_cnn(3, width=2).state_dict(), tmp_path / "weights.pt")
    arguments = ["dataset=folder", f"data_dir={data}", "dataset.image_size=8", "dataset.val_fraction=0.3", "loss=ce"]
    arguments += ["model=small_cnn", "model.width=2", "model.frozen=true", f"model.weights={tmp_path / 'weights.pt'}"]
    arguments += ["loss.k=1", "noise=symmetric", "trainer.epochs=2", "trainer.workers=0", "trainer.plots=false"]
    own = ["algorithm=sam", "~algorithm.rho", f"algorithm._target_={__name__}.Witness"]
    assert train(tmp_path / "runs", *arguments, *own) == 0
    run = only_run(tmp_path / "runs")
    rows, names = list(csv.DictReader((run / "seen.csv").read_text().splitlines())), ["'=ash", "elm", "fir"]
    assert len({row["path"] for row in rows}) == result_of(run)["provenance"]["data"]["train"]
    assert all(row["label_before_noise"].lstrip("'") == Path(row["path"]).parent.name for row in rows)
    assert all(row["label"] == names[int(row["seen"])] for row in rows)
    assert any(row["label"] != row["label_before_noise"] for row in rows)
    assert [line["train_tenfold"] for line in history_of(run)] == [10, 20]
